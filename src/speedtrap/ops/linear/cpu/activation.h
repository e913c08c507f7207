// The activations of a linear layer, in fp32.
#pragma once

#include <cmath>

#include "ops/linear/args.h"

namespace speedtrap::cpu {

inline float silu(float z) { return z / (1.0f + std::exp(-z)); }

inline float activate(int32_t activation, float z) {
  switch (activation) {
    case kRelu: return z < 0.0f ? 0.0f : z;  // NaN stays NaN.
    case kGelu: return 0.5f * z * std::erfc(-0.70710678f * z);
    case kGeluTanh: return z / (1.0f + std::exp(-1.59576912f * z * (1.0f + 0.044715f * z * z)));
    case kSilu: return silu(z);
    default: return z;
  }
}

}  // namespace speedtrap::cpu
