// Reductions over the lanes of a warp, and gathering one value a warp from a block or a cluster.
#pragma once

#include "native/cuda/barrier.cuh"

namespace speedtrap::cuda {

// Over each group of `width` neighbouring lanes, a power of two. All 32 lanes must call it.
template <class Combine>
SPEEDTRAP_DEVICE float reduce_lanes(float value, int width, Combine combine) {
#pragma unroll
  for (int step = 1; step < 32; step *= 2)
    if (step < width) value = combine(value, __shfl_xor_sync(~0u, value, step));
  return value;
}

SPEEDTRAP_DEVICE float sum_lanes(float value, int width = 32) {
  return reduce_lanes(value, width, [](float a, float b) { return a + b; });
}

SPEEDTRAP_DEVICE float max_lanes(float value, int width = 32) {
  return reduce_lanes(value, width, [](float a, float b) { return fmaxf(a, b); });
}

// Gives every block of a cluster a pair of floats from each of its warps, once. It lives in shared
// memory. Pairs are pushed and counted as they land, which needs no fence and lets a block leave
// as soon as it has its own.
template <int MostWarps>
class WarpExchange {
 public:
  // By all threads, as early as possible. `blocks` is the cluster's size.
  SPEEDTRAP_DEVICE void open(int blocks) {
    if (blocks == 1) return;
    if (threadIdx.x == 0) {
      landed_.init(1);
      landed_.arrive_expecting(blocks * (blockDim.x / 32) * sizeof(float2));
      publish_barriers();
    }
    __syncwarp();
    asm volatile("barrier.cluster.arrive.relaxed;" ::: "memory");
  }

  // By all threads, with one value a warp. Returns how many pairs can now be read.
  SPEEDTRAP_DEVICE int share(float2 pair, int blocks) {
    const int warps = blockDim.x / 32, warp = threadIdx.x / 32, lane = lane_index();
    if (blocks == 1) {
      if (lane == 0) pairs_[warp] = pair;
      __syncthreads();
      return warps;
    }
    asm volatile("barrier.cluster.wait;" ::: "memory");
    if (lane < blocks)
      asm volatile(
          "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v2.f32 [%0], {%1, %2}, "
          "[%3];" ::"r"(address_in_block(&pairs_[cluster_rank() * warps + warp], lane)),
          "f"(pair.x), "f"(pair.y), "r"(address_in_block(&landed_, lane))
          : "memory");
    landed_.wait(0);
    return blocks * warps;
  }

  SPEEDTRAP_DEVICE float2 operator[](int i) const { return pairs_[i]; }

 private:
  Barrier landed_;
  float2 pairs_[MostWarps];
};

}  // namespace speedtrap::cuda
