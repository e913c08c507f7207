// A GPU thread's values of a few adjacent columns, with arithmetic on each.
#pragma once

#include "native/cuda/types.h"

namespace speedtrap::cuda {

template <int Width>
struct Pack {
  float values[Width];

  Pack() = default;
  SPEEDTRAP_DEVICE Pack(float value) : Pack(from([=](int) { return value; })) {}

  template <class Value>
  static SPEEDTRAP_DEVICE Pack from(Value value) {
    Pack result;
#pragma unroll
    for (int i = 0; i < Width; ++i) result.values[i] = value(i);
    return result;
  }

  template <class Combine>
  SPEEDTRAP_DEVICE float fold(Combine combine) const {
    float result = values[0];
#pragma unroll
    for (int i = 1; i < Width; ++i) result = combine(result, values[i]);
    return result;
  }

  SPEEDTRAP_DEVICE float operator[](int i) const { return values[i]; }

  friend SPEEDTRAP_DEVICE Pack operator+(const Pack& a, const Pack& b) {
    return from([&](int i) { return a[i] + b[i]; });
  }
  friend SPEEDTRAP_DEVICE Pack operator-(const Pack& a, const Pack& b) {
    return from([&](int i) { return a[i] - b[i]; });
  }
  friend SPEEDTRAP_DEVICE Pack operator*(const Pack& a, const Pack& b) {
    return from([&](int i) { return a[i] * b[i]; });
  }
};

}  // namespace speedtrap::cuda
