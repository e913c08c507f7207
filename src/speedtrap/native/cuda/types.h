// Element types, for GPU kernels and for the host code that launches them.
#pragma once

#ifdef __CUDACC__
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#define SPEEDTRAP_DEVICE __device__ __forceinline__
#else
#define SPEEDTRAP_DEVICE inline  // So that g++ can read a struct that is passed to a kernel.
#endif

#include <type_traits>

#include "native/abi.h"

namespace speedtrap::cuda {

// A build picks its types by macro: -DDTYPE=bf16.
using fp32 = float;
#ifdef __CUDACC__
using fp16 = __half;
using bf16 = __nv_bfloat16;
#else
enum class fp16 : uint16_t {};  // The host needs only their sizes.
enum class bf16 : uint16_t {};
#endif
struct tf32 {  // fp32 in memory. TMA rounds it to 11 bits on its way to the tensor cores.
  float value;
};
struct fp8 {  // e4m3. Only tensor cores read it.
  uint8_t bits;
};

template <class T>
constexpr DType kDTypeOf = std::is_same_v<T, fp32>   ? kFp32
                           : std::is_same_v<T, fp16> ? kFp16
                           : std::is_same_v<T, bf16> ? kBf16
                                                     : kFp8;

template <class T>
constexpr int kVectorSize = 16 / sizeof(T);  // Elements in the widest load or store of a thread.

constexpr int kMostSharedBytes = 227 * 1024;  // For one block on Hopper.

template <class... Pointers>
SPEEDTRAP_HOST_DEVICE bool aligned16(Pointers... pointers) {
  return (reinterpret_cast<uintptr_t>(pointers) | ...) % 16 == 0;
}

#ifndef __CUDACC_RTC__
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
#endif

}  // namespace speedtrap::cuda
