// Where a GEMM's results go.
#pragma once

#include "native/cuda/tensor_map.h"

namespace speedtrap::cuda {

// Row-major matrices in global memory.
template <class T>
struct Output {
  T* data;
  int rows, cols;
  int64_t row_stride, plane_stride;

  SPEEDTRAP_DEVICE T* at(Box box) const {
    return data + box.plane * plane_stride + box.line * row_stride + box.x;
  }

  // Whether every row starts and ends on a multiple of `bytes`.
  SPEEDTRAP_HOST_DEVICE bool aligned_to(int bytes, size_t item_size = sizeof(T)) const {
    return (reinterpret_cast<uintptr_t>(data) | (cols | row_stride | plane_stride) * item_size) %
               bytes == 0;
  }
};

}  // namespace speedtrap::cuda
