// The arguments that native kernels over rows share.
#pragma once

#include "native/abi.h"

namespace speedtrap {

// Row i of the input is `cols` adjacent elements from x[i * row_stride]. `out` is contiguous, and
// may be x itself. No size is zero.
struct RowArgs {
  const void* x;
  void* out;
  int64_t rows, cols, row_stride;
  void* stream;     // The cudaStream_t that a GPU kernel must launch on.
  int32_t dtype;    // A DType: that of every tensor.
  int32_t threads;  // How many threads a CPU kernel may use.
  int32_t batch_invariant;  // Whether a row's bits must not depend on `rows` or on its address.
};

}  // namespace speedtrap
