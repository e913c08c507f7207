// Softmax with one read and one exchange: each thread sums exponentials relative to its own
// maximum, and such sums are rescaled as they are merged.
#include <cfloat>
#include <cmath>

#include "ops/rowwise/cuda.cuh"

namespace speedtrap::cuda {

// e^(x - most). Subtracting first keeps the argument exact where the result matters.
SPEEDTRAP_DEVICE float exp_below(float x, float most) {
  float power = (x - most) * 1.44269504f;
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(power));
  return power;
}

// A summary is a maximum, and the sum of exp(x - maximum). The maximum is never -inf, so a masked
// stretch sums to 0 and not to NaN. NaN and +inf reach every result through the sum.
struct Softmax {
  static constexpr bool kWeighted = false, kHasTerms = true;

  static SPEEDTRAP_DEVICE float padding() { return -INFINITY; }
  static SPEEDTRAP_DEVICE float2 empty() { return {-FLT_MAX, 0}; }

  template <class T>
  static SPEEDTRAP_DEVICE uint32_t larger(uint32_t a, uint32_t b) {
    if constexpr (std::is_same_v<T, fp32>) asm("max.f32 %0, %0, %1;" : "+r"(a) : "r"(b));
    if constexpr (std::is_same_v<T, fp16>) asm("max.f16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
    if constexpr (std::is_same_v<T, bf16>) asm("max.bf16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
    return a;
  }

  template <class T, int Count>
  static SPEEDTRAP_DEVICE float2 summarise(const Vector<T> (&held)[Count],
                                           float (&terms)[Count][Vector<T>::kSize]) {
    constexpr int kSize = Vector<T>::kSize;
    Vector<T> top = held[0];
#pragma unroll
    for (int i = 4; i < 4 * Count; ++i)
      top.words[i % 4] = larger<T>(top.words[i % 4], held[i / 4].words[i % 4]);
    float most = -FLT_MAX, sums[4] = {};
#pragma unroll
    for (int i = 0; i < kSize; ++i) most = fmaxf(most, top[i]);
#pragma unroll
    for (int i = 0; i < kSize * Count; ++i)
      sums[i % 4] += terms[i / kSize][i % kSize] = exp_below(held[i / kSize][i % kSize], most);
    return {most, (sums[0] + sums[1]) + (sums[2] + sums[3])};
  }

  // Here and in `across`, the compiler gets no choice of what to fuse: all kernels round alike.
  static SPEEDTRAP_DEVICE float2 merge(float2 a, float2 b) {
    const float most = fmaxf(a.x, b.x);
    return {most, fmaf(a.y, exp_below(a.x, most), b.y * exp_below(b.x, most))};
  }

  static SPEEDTRAP_DEVICE float2 across(float2 own, int width) {
    const float most = max_lanes(own.x, width);
    return {most, sum_lanes(__fmul_rn(own.y, exp_below(own.x, most)), width)};
  }

  SPEEDTRAP_DEVICE auto finish(float2 row) const {
    return [most = row.x, scale = __fdividef(1, row.y)](float x) {
      return exp_below(x, most) * scale;
    };
  }

  SPEEDTRAP_DEVICE float factor(float2 own, float2 row) const { return finish(row)(own.x); }
};

SPEEDTRAP_ROW_KERNELS(Softmax)

}  // namespace speedtrap::cuda
