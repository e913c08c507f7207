// How a GPU kernel finds the operands of an element of the result. The host prepares both structs.
#pragma once

#include "native/cuda/types.h"
#include "ops/elementwise/args.h"

namespace speedtrap::cuda::binary {

constexpr int kThreads = 256;
constexpr int kScalarsPerThread = 4;  // Where vectors cannot be used.
constexpr int kEdge = 64;             // Of the tiles in transposed.cuh.

// Follows the strides of both operands. Divisions are done by multiplying.
struct Walk {
  int dims;
  struct {
    uint64_t size, reciprocal;
    int64_t a_stride, b_stride;
  } axes[kMostDims];

#ifdef __CUDACC__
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
#endif
};

// The result as [outer][rows][between][cols], where some operand is contiguous along the rows.
struct Transposition {
  int64_t rows, between, cols;
  int64_t a_stride, b_stride;  // From one row to the next.
};

}  // namespace speedtrap::cuda::binary
