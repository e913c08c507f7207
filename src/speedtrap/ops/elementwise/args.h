// The arguments of a native kernel on two broadcast operands.
#pragma once

#include "native/abi.h"

namespace speedtrap {

constexpr int kMostDims = 8;

// out = a (op) b. `out` is contiguous and has `count` elements, at least one.
struct BinaryArgs {
  const void *a, *b;
  void* out;
  int64_t count;
  void* stream;     // The cudaStream_t that a GPU kernel must launch on.
  int32_t dtype;    // A DType: that of a, b and out.
  int32_t threads;  // How many threads a CPU kernel may use.
  int64_t dims;     // 0 if a and b are contiguous too; `axes` is then not read.
  struct Axis {
    int64_t size, a_stride, b_stride;  // Strides count elements. One of 0 broadcasts.
  } axes[kMostDims];                   // The innermost first.
};

}  // namespace speedtrap
