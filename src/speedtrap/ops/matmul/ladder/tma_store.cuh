// Results leave through shared memory and TMA, so that a warp does not wait for global memory.
#pragma once

#include "native/cuda/store.cuh"

namespace speedtrap::cuda {

// --8<-- [start:store]
// A warp's 16 x Cols results, 64 columns at a time. pair(i) gives a thread's ith two, rounded.
// Lane 0 must call tma_wait_stores<0>() before the block ends.
template <int Cols, class T, int Count, class Pair>
SPEEDTRAP_DEVICE void store_by_tma(const CUtensorMap& map, Box corner, Patch<T> (&patches)[Count],
                                   Pair&& pair) {
  static_assert(Cols % (64 * Count) == 0);
#pragma unroll
  for (int n = 0; n < Cols / 64; ++n) {
    uint32_t pairs[16];
#pragma unroll
    for (int i = 0; i < 16; ++i) pairs[i] = pair(16 * n + i);
    if (lane_index() == 0) tma_wait_stores<Count - 1>();  // The oldest patch has been read.
    __syncwarp();
    patches[n % Count].fill(pairs, 64);
    patches[n % Count].send(map, {corner.x + 64 * n, corner.line}, Eviction::kNormal);
  }
}
// --8<-- [end:store]

}  // namespace speedtrap::cuda
