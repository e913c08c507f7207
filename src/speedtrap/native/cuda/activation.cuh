// Activation functions. NaN and infinity come out as in PyTorch.
#pragma once

#include "native/cuda/element.cuh"

namespace speedtrap::cuda {

// `Fast` uses the special-function unit. Its error, below 1e-6, is lost in a 16-bit result.
template <bool Fast>
struct Activations {
  static SPEEDTRAP_DEVICE float exp2(float x) {
    if constexpr (!Fast) return exp2f(x);
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
  }

  // x / (1 + 2^exponent)
  static SPEEDTRAP_DEVICE float damp(float x, float exponent) {
    float divisor = 1 + exp2(exponent);
    if constexpr (!Fast) return x / divisor;
    asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(divisor));
    return x * divisor;
  }

  static SPEEDTRAP_DEVICE float relu(float x) {
    asm("max.NaN.f32 %0, %0, 0f00000000;" : "+f"(x));
    return x;
  }

  static SPEEDTRAP_DEVICE float silu(float x) { return damp(x, -1.44269504f * x); }
  static SPEEDTRAP_DEVICE float gelu_tanh(float x) { return damp(x, tanh_exponent(x)); }
  static SPEEDTRAP_DEVICE float gelu(float x) { return x * normal_cdf(x); }

  static SPEEDTRAP_DEVICE float silu_derivative(float x) {
    const float open = damp(1, -1.44269504f * x);
    return open + open * (1 - open) * x;
  }
  static SPEEDTRAP_DEVICE float gelu_tanh_derivative(float x) {
    const float open = damp(1, tanh_exponent(x));
    return open + open * (1 - open) * x * fmaf(x * x, 0.214064449f, 1.59576912f);
  }
  static SPEEDTRAP_DEVICE float gelu_derivative(float x) {
    return normal_cdf(x) + 0.398942280f * x * exp2(-0.721347520f * x * x);
  }

 private:
  // (1 + tanh u) / 2 is the logistic function of 2u.
  static SPEEDTRAP_DEVICE float tanh_exponent(float x) {
    return x * fmaf(x * x, -0.102943240f, -2.30220820f);
  }

  static SPEEDTRAP_DEVICE float normal_cdf(float x) {
    if constexpr (!Fast) return normcdff(x);
    // A minimax fit to log2 of the normal tail, weighted so that GELU is within 7e-7 everywhere.
    const float t = fabsf(x);
    float p = fmaf(-0.000500260072f, t, 0.00728238938f);
    p = fmaf(fmaf(p, t, -0.0523432853f), t, -0.459414014f);
    const float tail = exp2(fmaf(fmaf(p, t, -1.15105208f), t, -1.00000185f));
    return x < 0 ? tail : 1 - tail;
  }
};

}  // namespace speedtrap::cuda
