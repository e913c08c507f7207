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

// Returns a status other than zero from the function around it.
#define SPEEDTRAP_TRY(call)                      \
  do {                                           \
    if (const int status = (call)) return status; \
  } while (0)

#ifdef __CUDACC__
#define SPEEDTRAP_HOST_DEVICE __host__ __device__
#else
#define SPEEDTRAP_HOST_DEVICE
#endif

namespace speedtrap {

// A positive status is a CUDA error code.
enum Status : int {
  kOk = 0,
  kUnsupported = -1,
  kOutOfMemory = -2,
  kWrongPlan = -3,  // The launch was planned for another number of SMs. Nothing was queued.
};

enum DType : int32_t { kFp32 = 0, kFp16 = 1, kBf16 = 2, kFp8 = 3 };

template <class A, class B>
SPEEDTRAP_HOST_DEVICE constexpr auto ceil_div(A a, B b) {
  return (a + b - 1) / b;
}

}  // namespace speedtrap

#ifndef __CUDACC_RTC__
SPEEDTRAP_EXPORT __attribute__((weak)) const char* speedtrap_describe(int status) {
  if (status == speedtrap::kOutOfMemory) return "out of memory";
#ifdef __CUDACC__
  if (status > 0) return cudaGetErrorString(static_cast<cudaError_t>(status));
#endif
  return "the kernel returned a non-zero status";
}
#endif
