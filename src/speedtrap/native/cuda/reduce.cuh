// Reductions over the lanes of a warp, and over the blocks of a cluster.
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

// Counts the bytes that a cluster's blocks push into this one's shared memory, once. That needs no
// fence, and lets a block leave as soon as it has its own.
class Inbox {
 public:
  // By all threads, as early as possible.
  SPEEDTRAP_DEVICE void open(int bytes) {
    if (threadIdx.x == 0) {
      landed_.init(1);
      landed_.arrive_expecting(bytes);
      publish_barriers();
    }
    __syncwarp();
    arrive_in_cluster();
  }

  // By all threads, before any of them sends.
  SPEEDTRAP_DEVICE void await_others() { await_cluster(); }

  // To the twin of `to` in the block of that rank.
  SPEEDTRAP_DEVICE void send(float* to, float value, int rank) {
    send_to_block(to, __float_as_uint(value), landed_, rank);
  }
  SPEEDTRAP_DEVICE void send(float2* to, float2 value, int rank) {
    asm volatile(
        "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v2.f32 [%0], {%1, %2}, [%3];"
        :
        : "r"(address_in_block(to, rank)), "f"(value.x), "f"(value.y),
          "r"(address_in_block(&landed_, rank))
        : "memory");
  }

  SPEEDTRAP_DEVICE void wait() { landed_.wait(0); }

 private:
  Barrier landed_;
};

// Gives every block of a cluster a pair of floats from each of its warps. `blocks` is the cluster's
// size. As the next class, it lives in shared memory, and all threads call `open` early.
template <int MostWarps>
class WarpExchange {
 public:
  SPEEDTRAP_DEVICE void open(int blocks) {
    if (blocks > 1) inbox_.open(blocks * (blockDim.x / 32) * sizeof(float2));
  }

  // By all threads, with one value a warp. Returns how many pairs can now be read.
  SPEEDTRAP_DEVICE int share(float2 pair, int blocks) {
    const int warps = blockDim.x / 32, warp = threadIdx.x / 32, lane = lane_index();
    if (blocks == 1) {
      if (lane == 0) pairs_[warp] = pair;
      __syncthreads();
      return warps;
    }
    inbox_.await_others();
    if (lane < blocks) inbox_.send(&pairs_[cluster_rank() * warps + warp], pair, lane);
    inbox_.wait();
    return blocks * warps;
  }

  SPEEDTRAP_DEVICE float2 operator[](int i) const { return pairs_[i]; }

 private:
  Inbox inbox_;
  float2 pairs_[MostWarps];
};

// Adds up, over the blocks of a cluster, a value from each of the first `Count` threads.
template <int MostBlocks, int Count>
class ClusterSum {
 public:
  SPEEDTRAP_DEVICE void open(int blocks) {
    if (blocks > 1) inbox_.open((blocks - 1) * Count * sizeof(float));
  }

  // By all threads. The result means something only in the block of rank 0.
  SPEEDTRAP_DEVICE float total(float own, int blocks) {
    if (blocks == 1) return own;
    inbox_.await_others();
    if (threadIdx.x >= Count) return own;
    if (const int rank = cluster_rank()) {
      inbox_.send(&parts_[rank - 1][threadIdx.x], own, 0);
      return own;
    }
    inbox_.wait();
#pragma unroll
    for (int i = 0; i < MostBlocks - 1; ++i)
      if (i < blocks - 1) own += parts_[i][threadIdx.x];
    return own;
  }

 private:
  Inbox inbox_;
  float parts_[MostBlocks - 1][Count];
};

}  // namespace speedtrap::cuda
