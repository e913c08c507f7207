// Warps and warpgroups: who am I, and barriers among some of a block's threads.
#pragma once

#include "native/cuda/element.cuh"

namespace speedtrap::cuda {

constexpr int kWarpgroup = 128;  // Threads.

SPEEDTRAP_DEVICE int lane_index() { return threadIdx.x % 32; }

// The shuffle shows the compiler that the value is the same across the warp.
SPEEDTRAP_DEVICE int warp_index() { return __shfl_sync(~0u, threadIdx.x / 32, 0); }

SPEEDTRAP_DEVICE uint32_t shared_address(const void* pointer) {
  return static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
}

// Shows the compiler that a value is the same across the warp, so that it can live in a uniform
// register and a branch on it needs no reconvergence.
SPEEDTRAP_DEVICE int uniform(int value) { return __shfl_sync(~0u, value, 0); }

// Named barriers, with `id` from 1 to 15. `threads` counts those that wait and that only arrive.
SPEEDTRAP_DEVICE void sync_threads(int id, int threads) {
  asm volatile("bar.sync %0, %1;" ::"r"(id), "r"(threads) : "memory");
}
SPEEDTRAP_DEVICE void arrive_threads(int id, int threads) {
  asm volatile("bar.arrive %0, %1;" ::"r"(id), "r"(threads) : "memory");
}

// True in one lane of a warp, always the same one.
SPEEDTRAP_DEVICE bool elect_one() {
  uint32_t elected;
  asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p; }"
               : "=r"(elected));
  return elected;
}

// A warpgroup that only loads hands its registers to those that hold accumulators.
template <int Count>
SPEEDTRAP_DEVICE void shrink_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(Count));
}
template <int Count>
SPEEDTRAP_DEVICE void grow_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(Count));
}

}  // namespace speedtrap::cuda
