#include <cuda_runtime_api.h>

#include <map>
#include <mutex>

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

// A pool of our own keeps some memory between calls, and leaves the program's settings alone.
cudaMemPool_t pool() {
  static std::mutex lock;
  static std::map<int, cudaMemPool_t> pools;
  const std::lock_guard guard(lock);
  cudaMemPool_t& found = pools[current_device()];
  if (!found) {
    cudaMemPoolProps properties{};
    properties.allocType = cudaMemAllocationTypePinned;
    properties.location = {cudaMemLocationTypeDevice, current_device()};
    uint64_t kept_bytes = 64 << 20;
    cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;  // The first call may be captured.
    cudaThreadExchangeStreamCaptureMode(&mode);
    int status = cudaMemPoolCreate(&found, &properties);
    if (!status)
      status = cudaMemPoolSetAttribute(found, cudaMemPoolAttrReleaseThreshold, &kept_bytes);
    cudaThreadExchangeStreamCaptureMode(&mode);
    check_status(status);
  }
  return found;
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

Workspace::~Workspace() {
  for (void* block : blocks_)
    if (block) cudaFreeAsync(block, static_cast<cudaStream_t>(stream_));
}

void* Workspace::take(size_t bytes) {
  void*& block = blocks_.emplace_back();
  check_status(cudaMallocFromPoolAsync(&block, bytes, pool(), static_cast<cudaStream_t>(stream_)));
  return block;
}

void* Workspace::take_zeros(size_t bytes) {
  void* const block = take(bytes);
  check_status(cudaMemsetAsync(block, 0, bytes, static_cast<cudaStream_t>(stream_)));
  return block;
}

}  // namespace speedtrap::api::gpu
