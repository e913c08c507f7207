// Element types on the GPU, and their conversions to and from float.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <type_traits>

#include "native/abi.h"

#define SPEEDTRAP_DEVICE __device__ __forceinline__

namespace speedtrap::cuda {

// A build picks its types by macro: -DDTYPE=bf16.
using fp32 = float;
using fp16 = __half;
using bf16 = __nv_bfloat16;
struct fp8 {  // e4m3. Only tensor cores read it.
  uint8_t bits;
};

template <class T>
constexpr DType kDTypeOf = std::is_same_v<T, fp32>   ? kFp32
                           : std::is_same_v<T, fp16> ? kFp16
                           : std::is_same_v<T, bf16> ? kBf16
                                                     : kFp8;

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

// Calls `body` with a value of the element type, and returns its status.
template <class Body>
int with_element(int32_t dtype, Body&& body) {
  switch (dtype) {
    case kFp32: return body(fp32{});
    case kFp16: return body(fp16{});
    case kBf16: return body(bf16{});
    default: return kUnsupported;
  }
}

}  // namespace speedtrap::cuda
