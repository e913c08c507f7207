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
#define ST_NAMES_32 ST_NAMES_16 ", %8, %9, %10, %11, %12, %13, %14, %15"
#define ST_NAMES_48 ST_NAMES_32 ", %16, %17, %18, %19, %20, %21, %22, %23"
#define ST_NAMES_64 ST_NAMES_48 ", %24, %25, %26, %27, %28, %29, %30, %31"
#define ST_NAMES_80 ST_NAMES_64 ", %32, %33, %34, %35, %36, %37, %38, %39"
#define ST_NAMES_96 ST_NAMES_80 ", %40, %41, %42, %43, %44, %45, %46, %47"
#define ST_NAMES_112 ST_NAMES_96 ", %48, %49, %50, %51, %52, %53, %54, %55"
#define ST_NAMES_128 ST_NAMES_112 ", %56, %57, %58, %59, %60, %61, %62, %63"
#define ST_NAMES_144 ST_NAMES_128 ", %64, %65, %66, %67, %68, %69, %70, %71"
#define ST_NAMES_160 ST_NAMES_144 ", %72, %73, %74, %75, %76, %77, %78, %79"
#define ST_NAMES_176 ST_NAMES_160 ", %80, %81, %82, %83, %84, %85, %86, %87"
#define ST_NAMES_192 ST_NAMES_176 ", %88, %89, %90, %91, %92, %93, %94, %95"
#define ST_NAMES_208 ST_NAMES_192 ", %96, %97, %98, %99, %100, %101, %102, %103"
#define ST_NAMES_224 ST_NAMES_208 ", %104, %105, %106, %107, %108, %109, %110, %111"
#define ST_NAMES_240 ST_NAMES_224 ", %112, %113, %114, %115, %116, %117, %118, %119"
#define ST_NAMES_256 ST_NAMES_240 ", %120, %121, %122, %123, %124, %125, %126, %127"

#define ST_FOUR(i) "+f"(d[i]), "+f"(d[i + 1]), "+f"(d[i + 2]), "+f"(d[i + 3])
#define ST_SUMS_8 ST_FOUR(0)
#define ST_SUMS_16 ST_SUMS_8, ST_FOUR(4)
#define ST_SUMS_32 ST_SUMS_16, ST_FOUR(8), ST_FOUR(12)
#define ST_SUMS_48 ST_SUMS_32, ST_FOUR(16), ST_FOUR(20)
#define ST_SUMS_64 ST_SUMS_48, ST_FOUR(24), ST_FOUR(28)
#define ST_SUMS_80 ST_SUMS_64, ST_FOUR(32), ST_FOUR(36)
#define ST_SUMS_96 ST_SUMS_80, ST_FOUR(40), ST_FOUR(44)
#define ST_SUMS_112 ST_SUMS_96, ST_FOUR(48), ST_FOUR(52)
#define ST_SUMS_128 ST_SUMS_112, ST_FOUR(56), ST_FOUR(60)
#define ST_SUMS_144 ST_SUMS_128, ST_FOUR(64), ST_FOUR(68)
#define ST_SUMS_160 ST_SUMS_144, ST_FOUR(72), ST_FOUR(76)
#define ST_SUMS_176 ST_SUMS_160, ST_FOUR(80), ST_FOUR(84)
#define ST_SUMS_192 ST_SUMS_176, ST_FOUR(88), ST_FOUR(92)
#define ST_SUMS_208 ST_SUMS_192, ST_FOUR(96), ST_FOUR(100)
#define ST_SUMS_224 ST_SUMS_208, ST_FOUR(104), ST_FOUR(108)
#define ST_SUMS_240 ST_SUMS_224, ST_FOUR(112), ST_FOUR(116)
#define ST_SUMS_256 ST_SUMS_240, ST_FOUR(120), ST_FOUR(124)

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
    static SPEEDTRAP_DEVICE void issue(float (&d)[N / 2], uint64_t a, uint64_t b, bool add) {   \
      if constexpr (std::is_same_v<T, bf16>)                                                    \
        ST_ISSUE(N, "k16.f32.bf16.bf16", A, B, ADD, ", %" #TA ", %" #TB);                       \
      else if constexpr (std::is_same_v<T, fp16>)                                               \
        ST_ISSUE(N, "k16.f32.f16.f16", A, B, ADD, ", %" #TA ", %" #TB);                         \
      else                                                                                      \
        ST_ISSUE(N, "k32.f32.e4m3.e4m3", A, B, ADD, "");                                        \
    }                                                                                           \
  };

ST_WGMMA(8, 4, 5, 6, 7, 8)
ST_WGMMA(16, 8, 9, 10, 11, 12)
ST_WGMMA(32, 16, 17, 18, 19, 20)
ST_WGMMA(48, 24, 25, 26, 27, 28)
ST_WGMMA(64, 32, 33, 34, 35, 36)
ST_WGMMA(80, 40, 41, 42, 43, 44)
ST_WGMMA(96, 48, 49, 50, 51, 52)
ST_WGMMA(112, 56, 57, 58, 59, 60)
ST_WGMMA(128, 64, 65, 66, 67, 68)
ST_WGMMA(144, 72, 73, 74, 75, 76)
ST_WGMMA(160, 80, 81, 82, 83, 84)
ST_WGMMA(176, 88, 89, 90, 91, 92)
ST_WGMMA(192, 96, 97, 98, 99, 100)
ST_WGMMA(208, 104, 105, 106, 107, 108)
ST_WGMMA(224, 112, 113, 114, 115, 116)
ST_WGMMA(240, 120, 121, 122, 123, 124)
ST_WGMMA(256, 128, 129, 130, 131, 132)
// clang-format on

}  // namespace speedtrap::cuda::detail
