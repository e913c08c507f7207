// Warpgroup matrix multiplication: four warps multiply 64 x K by K x N straight from shared
// memory, asynchronously, into registers. K is 32 bytes.
#pragma once

#include "native/cuda/warp.cuh"
#include "native/cuda/wgmma_shapes.cuh"

namespace speedtrap::cuda {

// Which index of an operand is contiguous in memory: K, or its other one (M of A, N of B).
enum class Major { kK, kMN };

// Where an operand lies in shared memory. Tile::slice makes one.
template <class T, Major Order>
struct Slice {
  uint64_t descriptor;
};

// 64 x N sums in fp32. Warp w of the warpgroup holds rows 16w to 16w + 15.
template <int N>
struct Accumulator {
  float sums[N / 2];

  // Where sums[i] of this thread lies within its warp's 16 rows.
  static SPEEDTRAP_DEVICE int row(int i) { return lane_index() / 4 + (i & 2) * 4; }
  static SPEEDTRAP_DEVICE int col(int i) { return i / 4 * 8 + lane_index() % 4 * 2 + (i & 1); }

  // Issues sums = a @ b, or with `add`, sums += a @ b, for the first `Width` columns.
  template <int Width = N, class T, Major OrderA, Major OrderB>
  SPEEDTRAP_DEVICE void multiply(Slice<T, OrderA> a, Slice<T, OrderB> b, bool add) {
    detail::Wgmma<Width>::template issue<T, OrderA == Major::kMN, OrderB == Major::kMN>(
        sums, a.descriptor, b.descriptor, add);
  }

  // After wgmma_wait: keeps the compiler from moving a use of the sums ahead of the wait.
  SPEEDTRAP_DEVICE void settle() {
#pragma unroll
    for (int i = 0; i < N / 2; ++i) asm volatile("" : "+f"(sums[i])::"memory");
  }
};

// Before the first multiply of a group.
SPEEDTRAP_DEVICE void wgmma_begin() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }

// After its last.
SPEEDTRAP_DEVICE void wgmma_commit() {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

// Waits until at most `Pending` groups are still running.
template <int Pending>
SPEEDTRAP_DEVICE void wgmma_wait() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(Pending) : "memory");
}

}  // namespace speedtrap::cuda
