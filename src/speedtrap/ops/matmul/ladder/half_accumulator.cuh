// 64 x 256 sums in fp16, two to a register: half the registers of an Accumulator<256>, and 11
// bits of precision in place of 24.
#pragma once

#include "native/cuda/wgmma.cuh"

namespace speedtrap::cuda {

struct HalfAccumulator {
  uint32_t pairs[64];

  template <Major OrderB>
  SPEEDTRAP_DEVICE void multiply(Slice<fp16, Major::kK> a, Slice<fp16, OrderB> b, bool add) {
#define ST_4(i) "+r"(pairs[i]), "+r"(pairs[i + 1]), "+r"(pairs[i + 2]), "+r"(pairs[i + 3])
#define ST_16(i) ST_4(i), ST_4(i + 4), ST_4(i + 8), ST_4(i + 12)
    asm volatile(
        "{ .reg .pred add; setp.ne.b32 add, %66, 0;\n"
        "wgmma.mma_async.sync.aligned.m64n256k16.f16.f16.f16 {" ST_NAMES_128 "}, "  // %0 to %63.
        "%64, %65, add, 1, 1, 0, %67; }"
        : ST_16(0), ST_16(16), ST_16(32), ST_16(48)
        : "l"(a.descriptor), "l"(b.descriptor), "r"(int(add)), "n"(int(OrderB == Major::kMN)));
#undef ST_16
#undef ST_4
  }

  // After wgmma_wait: keeps the compiler from moving a use of the sums ahead of the wait.
  SPEEDTRAP_DEVICE void settle() {
#pragma unroll
    for (uint32_t& pair : pairs) asm volatile("" : "+r"(pair)::"memory");
  }
};

}  // namespace speedtrap::cuda
