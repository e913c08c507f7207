// Stands in for the runtime that Tilus's generated CUDA expects, so that a built kernel needs
// neither Tilus nor TVM-FFI, only the driver.
#pragma once

#include <cuda.h>
#include <cuda_runtime.h>

#include "native/slots.h"

struct TilusContext;

namespace speedtrap::tilus {

// Thrown by the generated launcher, which streams a message into it.
struct Failure {
  int status;
  template <class T>
  Failure operator<<(const T&) const {
    return *this;
  }
};

inline thread_local void* stream;

template <class... Arguments>
void encode_tensor_map(Arguments... arguments) {
  static const auto encode = [] {
    void* function = nullptr;
    cudaDriverEntryPointQueryResult found;
    cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &function, 12000, cudaEnableDefault,
                                     &found);
    return reinterpret_cast<decltype(&cuTensorMapEncodeTiled)>(function);
  }();
  if (!encode) throw Failure{cudaErrorInsufficientDriver};
  if (encode(arguments...) != CUDA_SUCCESS) throw Failure{kUnsupported};
}

}  // namespace speedtrap::tilus

#define DLL static
#define get_cuda_stream() speedtrap::tilus::stream
#define cuTensorMapEncodeTiled speedtrap::tilus::encode_tensor_map
// The launcher throws only where `err` holds the CUDA error.
#define TVM_FFI_THROW(kind) throw speedtrap::tilus::Failure{err}
#define TVM_FFI_DLL_EXPORT_TYPED_FUNC(name, function)       \
  SPEEDTRAP_KERNEL(const speedtrap::Slots* slots) {         \
    speedtrap::tilus::stream = slots->stream;               \
    try {                                                   \
      speedtrap::call_with_slots(&function, slots->values); \
    } catch (const speedtrap::tilus::Failure& failure) {    \
      return failure.status;                                \
    }                                                       \
    return speedtrap::kOk;                                  \
  }
