// The tensor cores before wgmma: one warp multiplies operands that it holds in registers.
#pragma once

#include "native/cuda/element.cuh"

namespace speedtrap::cuda {

// Adds a @ b to the eight sums that each thread holds of a 16 x 16 result. Each operand is four
// 8 x 8 matrices, as load_matrices gives them: a's go down and then across, and so do b's.
template <class T>
SPEEDTRAP_DEVICE void mma_16x16(float* sums, const uint32_t* a, const uint32_t* b) {
#define ST_MMA(TYPES)                                                          \
  asm("mma.sync.aligned.m16n8k16.row.col.f32." TYPES ".f32 {%0, %1, %2, %3}, " \
      "{%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"                          \
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])             \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[half]), "r"(b[half + 1]))
#pragma unroll
  for (int half = 0; half < 4; half += 2, sums += 4)
    if constexpr (std::is_same_v<T, bf16>) ST_MMA("bf16.bf16");
    else ST_MMA("f16.f16");
#undef ST_MMA
}

}  // namespace speedtrap::cuda
