// Launching from a .cu file that nvcc builds whole, as yours and the ladders' are: large shared
// memory, clusters, and overlap with the kernel before. The library's cubins use native/host.
#pragma once

#include <atomic>

#include "native/cuda/dependent_launch.cuh"

namespace speedtrap::cuda {

// Remembers a positive number for each device.
class PerDevice {
 public:
  template <class Compute>
  int get(Compute&& compute) {
    int device = 0;
    if (cudaGetDevice(&device) || device >= kDevices) return compute(device);
    if (!values_[device].load()) values_[device] = compute(device);
    return values_[device];
  }

 private:
  static constexpr int kDevices = 64;
  std::atomic<int> values_[kDevices] = {};
};

template <cudaDeviceAttr Attribute>
int device_attribute() {
  static PerDevice known;
  return known.get([](int device) {
    int value = 0;
    cudaDeviceGetAttribute(&value, Attribute, device);
    return value;
  });
}

inline int multiprocessors() { return device_attribute<cudaDevAttrMultiProcessorCount>(); }

struct Launch {
  dim3 grid, block;
  void* stream;
  int shared_bytes = 0;
  int cluster = 1;  // Blocks along x.
  // Programmatic dependent launch: the kernel may start while the one before it still runs. It
  // must then call wait_for_earlier_kernels() before it reads or writes global memory.
  bool overlap = false;
};

namespace detail {

template <auto Kernel>
cudaLaunchConfig_t configure(const Launch& how, cudaLaunchAttribute (&attributes)[2]) {
  static PerDevice limits_raised;
  limits_raised.get([](int) {
    cudaFuncAttributes kernel{};
    if (cudaFuncGetAttributes(&kernel, Kernel)) return 0;
    const int most = device_attribute<cudaDevAttrMaxSharedMemoryPerBlockOptin>();
    cudaFuncSetAttribute(Kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                         most - kernel.sharedSizeBytes);
    cudaFuncSetAttribute(Kernel, cudaFuncAttributeNonPortableClusterSizeAllowed, 1);
    return 1;
  });
  unsigned count = 0;
  if (how.cluster > 1) {
    attributes[count].id = cudaLaunchAttributeClusterDimension;
    attributes[count++].val.clusterDim = {unsigned(how.cluster), 1, 1};
  }
  if (how.overlap && device_attribute<cudaDevAttrComputeCapabilityMajor>() >= 9) {
    attributes[count].id = cudaLaunchAttributeProgrammaticStreamSerialization;
    attributes[count++].val.programmaticStreamSerializationAllowed = 1;
  }
  return {how.grid, how.block, size_t(how.shared_bytes), static_cast<cudaStream_t>(how.stream),
          attributes, count};
}

}  // namespace detail

template <auto Kernel, class... Arguments>
int launch(const Launch& how, const Arguments&... arguments) {
  cudaLaunchAttribute attributes[2];
  const cudaLaunchConfig_t config = detail::configure<Kernel>(how, attributes);
  return cudaLaunchKernelEx(&config, Kernel, arguments...);
}

// How many clusters fit on the card at once, for a kernel that takes a whole multiprocessor. A
// cluster cannot span two groups of multiprocessors, so large ones leave some idle.
template <auto Kernel>
int resident_clusters(Launch how) {
  if (how.cluster == 1) return multiprocessors();
  static PerDevice known;
  return known.get([&](int) {
    cudaLaunchAttribute attributes[2];
    how.grid = how.cluster;
    const cudaLaunchConfig_t config = detail::configure<Kernel>(how, attributes);
    int clusters = 0;
    cudaOccupancyMaxActiveClusters(&clusters, Kernel, &config);
    return clusters;
  });
}

}  // namespace speedtrap::cuda
