// The wgmma instruction in each width. Inline PTX must spell out every accumulator register, so
// each width's list extends the one before it. Use it through wgmma.cuh.
#pragma once

#include "native/cuda/element.cuh"

namespace speedtrap::cuda::detail {

template <int N>
struct Wgmma;

// clang-format off
#define ST_NAMES_8 "%0, %1, %2, %3"
#define ST_NAMES_16 ST_NAMES_8 ", %4, %5, %6, %7"
#define ST_NAMES_24 ST_NAMES_16 ", %8, %9, %10, %11"
#define ST_NAMES_32 ST_NAMES_24 ", %12, %13, %14, %15"
#define ST_NAMES_40 ST_NAMES_32 ", %16, %17, %18, %19"
#define ST_NAMES_48 ST_NAMES_40 ", %20, %21, %22, %23"
#define ST_NAMES_56 ST_NAMES_48 ", %24, %25, %26, %27"
#define ST_NAMES_64 ST_NAMES_56 ", %28, %29, %30, %31"
#define ST_NAMES_72 ST_NAMES_64 ", %32, %33, %34, %35"
#define ST_NAMES_80 ST_NAMES_72 ", %36, %37, %38, %39"
#define ST_NAMES_88 ST_NAMES_80 ", %40, %41, %42, %43"
#define ST_NAMES_96 ST_NAMES_88 ", %44, %45, %46, %47"
#define ST_NAMES_104 ST_NAMES_96 ", %48, %49, %50, %51"
#define ST_NAMES_112 ST_NAMES_104 ", %52, %53, %54, %55"
#define ST_NAMES_120 ST_NAMES_112 ", %56, %57, %58, %59"
#define ST_NAMES_128 ST_NAMES_120 ", %60, %61, %62, %63"
#define ST_NAMES_136 ST_NAMES_128 ", %64, %65, %66, %67"
#define ST_NAMES_144 ST_NAMES_136 ", %68, %69, %70, %71"
#define ST_NAMES_152 ST_NAMES_144 ", %72, %73, %74, %75"
#define ST_NAMES_160 ST_NAMES_152 ", %76, %77, %78, %79"
#define ST_NAMES_168 ST_NAMES_160 ", %80, %81, %82, %83"
#define ST_NAMES_176 ST_NAMES_168 ", %84, %85, %86, %87"
#define ST_NAMES_184 ST_NAMES_176 ", %88, %89, %90, %91"
#define ST_NAMES_192 ST_NAMES_184 ", %92, %93, %94, %95"
#define ST_NAMES_200 ST_NAMES_192 ", %96, %97, %98, %99"
#define ST_NAMES_208 ST_NAMES_200 ", %100, %101, %102, %103"
#define ST_NAMES_216 ST_NAMES_208 ", %104, %105, %106, %107"
#define ST_NAMES_224 ST_NAMES_216 ", %108, %109, %110, %111"
#define ST_NAMES_232 ST_NAMES_224 ", %112, %113, %114, %115"
#define ST_NAMES_240 ST_NAMES_232 ", %116, %117, %118, %119"
#define ST_NAMES_248 ST_NAMES_240 ", %120, %121, %122, %123"
#define ST_NAMES_256 ST_NAMES_248 ", %124, %125, %126, %127"

#define ST_FOUR(i) "+f"(d[i]), "+f"(d[i + 1]), "+f"(d[i + 2]), "+f"(d[i + 3])
#define ST_SUMS_8 ST_FOUR(0)
#define ST_SUMS_16 ST_SUMS_8, ST_FOUR(4)
#define ST_SUMS_24 ST_SUMS_16, ST_FOUR(8)
#define ST_SUMS_32 ST_SUMS_24, ST_FOUR(12)
#define ST_SUMS_40 ST_SUMS_32, ST_FOUR(16)
#define ST_SUMS_48 ST_SUMS_40, ST_FOUR(20)
#define ST_SUMS_56 ST_SUMS_48, ST_FOUR(24)
#define ST_SUMS_64 ST_SUMS_56, ST_FOUR(28)
#define ST_SUMS_72 ST_SUMS_64, ST_FOUR(32)
#define ST_SUMS_80 ST_SUMS_72, ST_FOUR(36)
#define ST_SUMS_88 ST_SUMS_80, ST_FOUR(40)
#define ST_SUMS_96 ST_SUMS_88, ST_FOUR(44)
#define ST_SUMS_104 ST_SUMS_96, ST_FOUR(48)
#define ST_SUMS_112 ST_SUMS_104, ST_FOUR(52)
#define ST_SUMS_120 ST_SUMS_112, ST_FOUR(56)
#define ST_SUMS_128 ST_SUMS_120, ST_FOUR(60)
#define ST_SUMS_136 ST_SUMS_128, ST_FOUR(64)
#define ST_SUMS_144 ST_SUMS_136, ST_FOUR(68)
#define ST_SUMS_152 ST_SUMS_144, ST_FOUR(72)
#define ST_SUMS_160 ST_SUMS_152, ST_FOUR(76)
#define ST_SUMS_168 ST_SUMS_160, ST_FOUR(80)
#define ST_SUMS_176 ST_SUMS_168, ST_FOUR(84)
#define ST_SUMS_184 ST_SUMS_176, ST_FOUR(88)
#define ST_SUMS_192 ST_SUMS_184, ST_FOUR(92)
#define ST_SUMS_200 ST_SUMS_192, ST_FOUR(96)
#define ST_SUMS_208 ST_SUMS_200, ST_FOUR(100)
#define ST_SUMS_216 ST_SUMS_208, ST_FOUR(104)
#define ST_SUMS_224 ST_SUMS_216, ST_FOUR(108)
#define ST_SUMS_232 ST_SUMS_224, ST_FOUR(112)
#define ST_SUMS_240 ST_SUMS_232, ST_FOUR(116)
#define ST_SUMS_248 ST_SUMS_240, ST_FOUR(120)
#define ST_SUMS_256 ST_SUMS_248, ST_FOUR(124)

#define ST_ISSUE(N, TYPES, A, B, ADD, TRANSPOSES)                                               \
  asm volatile("{ .reg .pred add; setp.ne.b32 add, %" #ADD ", 0;\n"                             \
               "wgmma.mma_async.sync.aligned.m64n" #N TYPES " {" ST_NAMES_##N "}, "             \
               "%" #A ", %" #B ", add, 1, 1" TRANSPOSES "; }"                                   \
               : ST_SUMS_##N                                                                    \
               : "l"(a), "l"(b), "r"(int(add)), "n"(int(TransposeA)), "n"(int(TransposeB)))

// The numbers after N are those of the five operands that follow the accumulators.
#define ST_WGMMA(N, A, B, ADD, TA, TB)                                                          \
  template <>                                                                                   \
  struct Wgmma<N> {                                                                             \
    template <class T, bool TransposeA, bool TransposeB>                                        \
    static SPEEDTRAP_DEVICE void issue(float* d, uint64_t a, uint64_t b, bool add) {            \
      if constexpr (std::is_same_v<T, bf16>)                                                    \
        ST_ISSUE(N, "k16.f32.bf16.bf16", A, B, ADD, ", %" #TA ", %" #TB);                       \
      else if constexpr (std::is_same_v<T, fp16>)                                               \
        ST_ISSUE(N, "k16.f32.f16.f16", A, B, ADD, ", %" #TA ", %" #TB);                         \
      else if constexpr (std::is_same_v<T, tf32>)                                               \
        ST_ISSUE(N, "k8.f32.tf32.tf32", A, B, ADD, "");                                         \
      else                                                                                      \
        ST_ISSUE(N, "k32.f32.e4m3.e4m3", A, B, ADD, "");                                        \
    }                                                                                           \
  };

ST_WGMMA(8, 4, 5, 6, 7, 8)
ST_WGMMA(16, 8, 9, 10, 11, 12)
ST_WGMMA(24, 12, 13, 14, 15, 16)
ST_WGMMA(32, 16, 17, 18, 19, 20)
ST_WGMMA(40, 20, 21, 22, 23, 24)
ST_WGMMA(48, 24, 25, 26, 27, 28)
ST_WGMMA(56, 28, 29, 30, 31, 32)
ST_WGMMA(64, 32, 33, 34, 35, 36)
ST_WGMMA(72, 36, 37, 38, 39, 40)
ST_WGMMA(80, 40, 41, 42, 43, 44)
ST_WGMMA(88, 44, 45, 46, 47, 48)
ST_WGMMA(96, 48, 49, 50, 51, 52)
ST_WGMMA(104, 52, 53, 54, 55, 56)
ST_WGMMA(112, 56, 57, 58, 59, 60)
ST_WGMMA(120, 60, 61, 62, 63, 64)
ST_WGMMA(128, 64, 65, 66, 67, 68)
ST_WGMMA(136, 68, 69, 70, 71, 72)
ST_WGMMA(144, 72, 73, 74, 75, 76)
ST_WGMMA(152, 76, 77, 78, 79, 80)
ST_WGMMA(160, 80, 81, 82, 83, 84)
ST_WGMMA(168, 84, 85, 86, 87, 88)
ST_WGMMA(176, 88, 89, 90, 91, 92)
ST_WGMMA(184, 92, 93, 94, 95, 96)
ST_WGMMA(192, 96, 97, 98, 99, 100)
ST_WGMMA(200, 100, 101, 102, 103, 104)
ST_WGMMA(208, 104, 105, 106, 107, 108)
ST_WGMMA(216, 108, 109, 110, 111, 112)
ST_WGMMA(224, 112, 113, 114, 115, 116)
ST_WGMMA(232, 116, 117, 118, 119, 120)
ST_WGMMA(240, 120, 121, 122, 123, 124)
ST_WGMMA(248, 124, 125, 126, 127, 128)
ST_WGMMA(256, 128, 129, 130, 131, 132)
// clang-format on

}  // namespace speedtrap::cuda::detail
