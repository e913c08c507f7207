// What the argument structs of kernel.h's kernels are made of.
#pragma once

#include "native/abi.h"

namespace speedtrap {

// Row i is adjacent elements from data[i * stride]. An optional tensor may have null data.
struct StridedRows {
  void* data;
  int64_t stride;
};

// The first member of each such struct, and named `grid` there. No size is zero.
struct RowGrid {
  int64_t rows, cols;
  void* stream;     // The cudaStream_t that a GPU kernel must launch on.
  int32_t dtype;    // A DType: that of every float tensor, unless it is declared as float.
  int32_t threads;  // How many threads a CPU kernel may use.
  int32_t aligned;  // Whether every row of `dtype` starts and ends on 16 bytes.
  int32_t groups;   // If set, the rows are dealt out in turn to exactly that many groups.
};

}  // namespace speedtrap
