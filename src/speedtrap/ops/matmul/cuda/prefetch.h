// Asks L2 for the start of K in both operands, as the first thing that a launch does.
//
// A first TMA load waits for its tensor map, and only then for memory. These requests need no map,
// so the two waits overlap. They may also precede the end of an earlier kernel, since L2 sees that
// kernel's writes.
#pragma once

#include <algorithm>

#include "native/cuda/tensor_map.h"
#include "native/cuda/tile_order.cuh"

namespace speedtrap::cuda {

struct Prefetch {
  // `count` cache lines in all: `across` of them from each row of memory.
  struct Rows {
    const char* data;
    int64_t stride;
    Divisor across;
    unsigned count;
  } operands[2];

#ifdef __CUDACC__
  static SPEEDTRAP_DEVICE void line_of(const void* address) {
    asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
  }

  // By the first `threads` of every block.
  SPEEDTRAP_DEVICE void run(unsigned threads) const {
    const unsigned all = gridDim.x * threads;
    const unsigned me = (threadIdx.x / 32 * gridDim.x + blockIdx.x) * 32 + threadIdx.x % 32;
#pragma unroll
    for (int which = 0; which < 2; ++which) {
      const Rows& x = operands[which];
#pragma unroll 1
      for (unsigned i = which ? all - 1 - me : me; i < x.count; i += all) {
        const auto [row, line] = x.across.divide(i);
        line_of(x.data + row * x.stride + line * kLineBytes);
      }
    }
  }
#endif
};

#ifndef __CUDACC_RTC__
// As many whole steps as fit in `bytes`.
inline Prefetch prefetch_of(const Operand& a, const Operand& b, int item_size, int64_t bytes) {
  const int per_line = kLineBytes / item_size;
  const int64_t depth = std::min(a.depth, bytes / ((a.edge + b.edge) * kLineBytes) * per_line);
  const auto rows_of = [&](const Operand& x) -> Prefetch::Rows {
    const bool k_major = x.depth_stride == 1;
    const unsigned across = ceil_div(k_major ? depth : x.edge, per_line);
    return {static_cast<const char*>(x.data), (k_major ? x.edge_stride : x.depth_stride) * item_size,
            across, unsigned(across * (k_major ? x.edge : depth))};
  };
  return depth ? Prefetch{{rows_of(a), rows_of(b)}} : Prefetch{};
}
#endif

}  // namespace speedtrap::cuda
