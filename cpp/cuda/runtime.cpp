#include <cuda_runtime_api.h>

#include "cpp/arguments.h"
#include "cpp/runtime.h"

namespace speedtrap::api::gpu {
namespace {

int current_device() {
  int device = 0;
  check_status(cudaGetDevice(&device));
  return device;
}

int attribute(cudaDeviceAttr which) {
  int value = 0;
  check_status(cudaDeviceGetAttribute(&value, which, current_device()));
  return value;
}

}  // namespace

std::string why_unavailable() {
  int count = 0;
  if (const int status = cudaGetDeviceCount(&count)) return "no usable GPU: " + describe(status);
  const int major = attribute(cudaDevAttrComputeCapabilityMajor);
  if (major == 9) return "";
  return "the C++ library needs compute capability 9.0, and this GPU has " + std::to_string(major) +
         "." + std::to_string(attribute(cudaDevAttrComputeCapabilityMinor));
}

std::string describe(int status) { return cudaGetErrorString(static_cast<cudaError_t>(status)); }
int multiprocessors() { return attribute(cudaDevAttrMultiProcessorCount); }

void* allocate(size_t bytes) {
  void* memory = nullptr;
  check_status(cudaMalloc(&memory, bytes));
  return memory;
}

void release(void* memory) { cudaFree(memory); }

void copy(void* to, const void* from, size_t bytes) {
  check_status(cudaMemcpy(to, from, bytes, cudaMemcpyDefault));
  synchronize(nullptr);  // A copy from pageable memory may return before it has arrived.
}

void synchronize(void* stream) {
  check_status(cudaStreamSynchronize(static_cast<cudaStream_t>(stream)));
}

}  // namespace speedtrap::api::gpu
