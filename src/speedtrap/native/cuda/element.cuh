// Conversions between element types on the GPU.
#pragma once

#include "native/cuda/types.h"

namespace speedtrap::cuda {

// Two floats, rounded to a 16-bit type, in one register.
template <class T>
SPEEDTRAP_DEVICE uint32_t pack_pair(float low, float high) {
  static_assert(sizeof(T) == 2);
  uint32_t pair;
  if constexpr (std::is_same_v<T, bf16>)
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  else
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}

template <class T>
SPEEDTRAP_DEVICE float2 unpack_pair(uint32_t pair) {
  if constexpr (std::is_same_v<T, bf16>)
    return {__uint_as_float(pair << 16), __uint_as_float(pair & 0xffff0000)};
  else
    return __half22float2(reinterpret_cast<const __half2&>(pair));
}

}  // namespace speedtrap::cuda
