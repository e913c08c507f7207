// Follows the strides of two broadcast operands on the GPU.
#pragma once

#include "native/cuda/element.cuh"
#include "ops/elementwise/args.h"

namespace speedtrap::cuda::binary {

// Finds the operands of an element of the result. Divisions are done by multiplying.
struct Walk {
  int dims;
  struct {
    uint64_t size, reciprocal;
    int64_t a_stride, b_stride;
  } axes[kMostDims];

  explicit Walk(const BinaryArgs& p) : dims(p.dims ? p.dims : 1), axes{} {
    for (int d = 0; d < dims; ++d) {
      const auto [size, a_stride, b_stride] = p.dims ? p.axes[d] : BinaryArgs::Axis{p.count, 1, 1};
      axes[d] = {uint64_t(size), ~uint64_t{0} / size, a_stride, b_stride};
    }
  }

  template <class T>
  SPEEDTRAP_DEVICE void advance(const T*& a, const T*& b, uint64_t index) const {
#pragma unroll
    for (int d = 0; d < kMostDims; ++d) {
      uint64_t here = index;
      if (d + 1 < dims) {
        index = __umul64hi(here, axes[d].reciprocal);  // At most 1 too small.
        here -= index * axes[d].size;
        if (here >= axes[d].size) here -= axes[d].size, ++index;
      }
      a += here * axes[d].a_stride, b += here * axes[d].b_stride;
      if (d + 1 == dims) break;
    }
  }
};

}  // namespace speedtrap::cuda::binary
