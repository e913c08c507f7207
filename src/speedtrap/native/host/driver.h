// Calls into the NVIDIA driver. It is opened at run time, so that a build needs only its header.
#pragma once

#include <cuda.h>
#include <dlfcn.h>

#include "native/abi.h"

// SPEEDTRAP_CU(cuStreamGetId, stream, &id) calls that function, and gives its status as an int.
#define SPEEDTRAP_CU(name, ...) SPEEDTRAP_CU_VERSIONED(name, __VA_ARGS__)
// A second macro, so that `name` has become cuda.h's versioned name, such as cuMemAllocHost_v2.
#define SPEEDTRAP_CU_VERSIONED(name, ...)                                                        \
  [&]() -> int {                                                                                 \
    static const auto function = reinterpret_cast<decltype(&name)>(speedtrap::host::symbol(#name)); \
    return function ? function(__VA_ARGS__) : CUDA_ERROR_CALL_REQUIRES_NEWER_DRIVER;             \
  }()

namespace speedtrap::host {

inline void* symbol(const char* name) {
  static void* const driver = dlopen("libcuda.so.1", RTLD_NOW);
  return driver ? dlsym(driver, name) : nullptr;
}

// A thread that has not used CUDA yet has no context. It gets the one that the CUDA runtime would
// give it. A context that is current, such as a green one, is never replaced.
inline int ensure_context() {
  CUcontext context = nullptr;
  SPEEDTRAP_TRY(SPEEDTRAP_CU(cuCtxGetCurrent, &context));
  if (context) return kOk;
  SPEEDTRAP_TRY(SPEEDTRAP_CU(cuDevicePrimaryCtxRetain, &context, 0));
  return SPEEDTRAP_CU(cuCtxSetCurrent, context);
}

inline bool is_capturing(void* stream) {
  CUstreamCaptureStatus capture;
  return SPEEDTRAP_CU(cuStreamIsCapturing, static_cast<CUstream>(stream), &capture) ||
         capture != CU_STREAM_CAPTURE_STATUS_NONE;
}

}  // namespace speedtrap::host
