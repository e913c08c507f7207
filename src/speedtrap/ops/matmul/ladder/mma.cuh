// The tensor cores before wgmma: one warp multiplies operands that it holds in registers.
#pragma once

#include "native/cuda/warp.cuh"

namespace speedtrap::cuda {

// 16 x 16 values of 16 bits, spread over a warp as four 8 x 8 matrices.
struct Fragment {
  uint32_t parts[4];

  // Each lane names one 16-byte line: lanes 0 to 7 those of the first matrix, and so on.
  template <bool Transpose = false>
  SPEEDTRAP_DEVICE void load(const void* line) {
#define ST_LOAD(HOW)                                                                   \
  asm volatile("ldmatrix.sync.aligned.m8n8.x4" HOW ".shared.b16 {%0, %1, %2, %3}, [%4];" \
               : "=r"(parts[0]), "=r"(parts[1]), "=r"(parts[2]), "=r"(parts[3])        \
               : "r"(shared_address(line))                                             \
               : "memory")
    if constexpr (Transpose) ST_LOAD(".trans");
    else ST_LOAD("");
#undef ST_LOAD
  }
};

// Adds a @ b to the eight sums that each thread holds of a 16 x 16 result.
template <class T>
SPEEDTRAP_DEVICE void mma(float* sums, const Fragment& a, const Fragment& b) {
#define ST_MMA(TYPES)                                                                         \
  asm("mma.sync.aligned.m16n8k16.row.col.f32." TYPES ".f32 {%0, %1, %2, %3}, "                \
      "{%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"                                         \
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])                            \
      : "r"(a.parts[0]), "r"(a.parts[1]), "r"(a.parts[2]), "r"(a.parts[3]), "r"(b.parts[half]), \
        "r"(b.parts[half + 1]))
#pragma unroll
  for (int half = 0; half < 4; half += 2, sums += 4)
    if constexpr (std::is_same_v<T, bf16>) ST_MMA("bf16.bf16");
    else ST_MMA("f16.f16");
#undef ST_MMA
}

}  // namespace speedtrap::cuda
