// How a native kernel is called: one C function that takes its op's argument struct.
//
//   SPEEDTRAP_KERNEL(const speedtrap::MatmulArgs* args) { ...; return speedtrap::kOk; }
//
// Structs only ever grow at their end, so a kernel compiled against an older one keeps working.
#pragma once

#include <cstdint>

// A build that links several kernels into one binary gives each its own name.
#ifndef SPEEDTRAP_ENTRY
#define SPEEDTRAP_ENTRY speedtrap_run
#endif

#define SPEEDTRAP_EXPORT extern "C" __attribute__((visibility("default")))
#define SPEEDTRAP_KERNEL SPEEDTRAP_EXPORT int SPEEDTRAP_ENTRY

namespace speedtrap {

// A positive status is a cudaError_t.
enum Status : int { kOk = 0, kUnsupported = -1, kOutOfMemory = -2 };

enum DType : int32_t { kFp32 = 0, kFp16 = 1, kBf16 = 2, kFp8 = 3 };

template <class A, class B>
#ifdef __CUDACC__
__host__ __device__
#endif
constexpr auto ceil_div(A a, B b) {
  return (a + b - 1) / b;
}

}  // namespace speedtrap

SPEEDTRAP_EXPORT __attribute__((weak)) const char* speedtrap_describe(int status) {
  if (status == speedtrap::kOutOfMemory) return "out of memory";
#ifdef __CUDACC__
  if (status > 0) return cudaGetErrorString(static_cast<cudaError_t>(status));
#endif
  return "the kernel returned a non-zero status";
}
