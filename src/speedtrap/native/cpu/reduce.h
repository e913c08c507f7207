// Sums and exponentials, written so that the compiler turns them into vector code.
#pragma once

#include <algorithm>

#include "native/cpu/element.h"
#include "native/cpu/isa.h"

namespace speedtrap::cpu {

// The sum of term(0) ... term(count - 1). Short runs are added in fp32 and their totals in fp64,
// so that the error does not grow with the count.
template <class Term>
SPEEDTRAP_INLINE double sum_of(int64_t count, Term term) {
  constexpr int64_t kRun = 512;
  double total = 0;
  for (int64_t first = 0; first < count; first += kRun) {
    const int64_t end = std::min(first + kRun, count);
    float sum = 0;
#pragma omp simd reduction(+ : sum)
    for (int64_t i = first; i < end; ++i) sum += term(i);
    total += sum;
  }
  return total;
}

// e^x for x <= 0, within 2 ulp; 0 where that is below the normal floats. NaN stays NaN.
SPEEDTRAP_INLINE float exp_of_negative(float x) {
  constexpr float kRounder = 0x1.8p23f;  // Adding it leaves a whole number in the low bits.
  const float rounded = x * 1.44269504f + kRounder, whole = rounded - kRounder;
  const float r = x - whole * 0.693359375f + whole * 2.12194440e-4f;  // ln 2, in two parts.
  float series = 1.0f / 5040;
  for (float factor : {1.0f / 720, 1.0f / 120, 1.0f / 24, 1.0f / 6, 0.5f, 1.0f, 1.0f})
    series = series * r + factor;
  const float result = series * bit_cast<float>((bit_cast<uint32_t>(rounded) + 127) << 23);
  return bit_cast<float>(bit_cast<uint32_t>(result) & -uint32_t{!(x < -87.3f)});
}

}  // namespace speedtrap::cpu
