// The shape rule of matmul (see library/shapes.py), and the arguments of its native kernels.
#pragma once

#include "native/abi.h"

namespace speedtrap {

inline constexpr char kMatmulShapes[] =
    "a[broadcast, m, k], b[broadcast, k, n] -> out[broadcast, m, n]";

// Element (i, j) of matrix p of a batch lies at data[p * batch_stride + i * row_stride +
// j * col_stride]. Strides count elements.
struct Matrix {
  void* data;
  int64_t row_stride, col_stride, batch_stride;
};

// c = a @ b, where a is m x k and b is k x n. No size is zero, and c has col_stride 1.
struct MatmulArgs {
  Matrix a, b, c;
  int64_t m, n, k, batch;
  int32_t dtype;    // A DType: that of a, b and c.
  int32_t threads;  // How many threads a CPU kernel may use.
  void* stream;     // The cudaStream_t that a GPU kernel must launch on.
};

}  // namespace speedtrap
