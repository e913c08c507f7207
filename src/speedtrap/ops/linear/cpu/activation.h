// The activations of a linear layer, on vectors of floats. NaN and infinity come out as in PyTorch.
#pragma once

#include "native/cpu/simd.h"
#include "ops/linear/args.h"

namespace speedtrap::cpu {

template <class S>
class Activations {
  using Floats = typename S::Floats;
  using Ints = typename S::Ints;

 public:
  static SPEEDTRAP_INLINE Floats silu(const Floats& z) { return z * logistic(z); }

  static SPEEDTRAP_INLINE Floats apply(int32_t activation, const Floats& z) {
    if (activation == kNoActivation) return z;
    if (activation == kRelu) return relu(z);
    if (activation == kGelu) return z * normal_cdf(z);
    // (1 + tanh u) / 2 is the logistic function of 2u.
    return z * logistic(activation == kSilu ? z : 1.59576912f * z * (1.0f + 0.044715f * z * z));
  }

  static SPEEDTRAP_INLINE Floats logistic(const Floats& z) {
    const Floats small = S::exp_of_negative(-size_of(z));
    return by_sign(z, small, S::all(1)) / (1.0f + small);
  }

 private:
  static SPEEDTRAP_INLINE Floats size_of(const Floats& z) { return Floats(Ints(z) & 0x7fffffff); }

  static SPEEDTRAP_INLINE Floats by_sign(const Floats& z, const Floats& minus, const Floats& plus) {
    const Ints negative = Ints(z) >> 31;
    return Floats((Ints(minus) & negative) | (Ints(plus) & ~negative));
  }

  static SPEEDTRAP_INLINE Floats relu(const Floats& z) {
    const Ints nan = (0x7f800000 - Ints(size_of(z))) >> 31;
    return by_sign(z, Floats(Ints(z) & nan), z);
  }

  // Abramowitz and Stegun's formula 7.1.26 for erfc, which is within 1.5e-7.
  static SPEEDTRAP_INLINE Floats normal_cdf(const Floats& z) {
    const Floats t = 1.0f / (1.0f + 0.3275911f * 0.70710678f * size_of(z));
    const Floats high = (1.061405429f * t - 1.453152027f) * t + 1.421413741f;
    const Floats series = ((high * t - 0.284496736f) * t + 0.254829592f) * t;
    const Floats tail = 0.5f * series * S::exp_of_negative(-0.5f * z * z);
    return by_sign(z, tail, 1.0f - tail);
  }
};

}  // namespace speedtrap::cpu
