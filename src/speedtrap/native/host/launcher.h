// Loads a cubin and launches its kernels, for Python and for the C++ API alike.
//
// A library kernel is two files. X.cu is device code alone, and is built into one cubin for each
// dtype or tiling. X.cpp is built once, by the C++ compiler; it fills in the kernel's parameters
// and launches whichever cubin it is given:
//
//   SPEEDTRAP_KERNEL(speedtrap::host::Cubin* cubin, const Args* args) { ... }
#pragma once

#include <elf.h>

#include <atomic>
#include <cstring>
#include <map>
#include <mutex>

#include "native/host/driver.h"

namespace speedtrap::host {

// The part of a GPU that a stream runs on: all of it, a MIG slice, or a green context's share.
struct Gpu {
  unsigned long long context_id;  // Never reused within a process.
  int multiprocessors;
  int major;  // Of the compute capability.
};

inline int gpu_of(void* stream, Gpu* gpu) {
  thread_local Gpu latest{};
  CUcontext context;
  unsigned long long id;
  SPEEDTRAP_TRY(ensure_context());
  SPEEDTRAP_TRY(SPEEDTRAP_CU(cuStreamGetCtx, static_cast<CUstream>(stream), &context));
  SPEEDTRAP_TRY(SPEEDTRAP_CU(cuCtxGetId, context, &id));
  if (!latest.multiprocessors || latest.context_id != id) {
    CUdevResource share;
    CUdevice device;
    int major;
    SPEEDTRAP_TRY(SPEEDTRAP_CU(cuCtxGetDevResource, context, &share, CU_DEV_RESOURCE_TYPE_SM));
    SPEEDTRAP_TRY(SPEEDTRAP_CU(cuCtxGetDevice, &device));
    SPEEDTRAP_TRY(SPEEDTRAP_CU(cuDeviceGetAttribute, &major,
                               CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device));
    latest = {id, int(share.sm.smCount), major};
  }
  *gpu = latest;
  return kOk;
}

struct Dim3 {
  unsigned x, y, z;
  Dim3(int64_t x = 1, int64_t y = 1, int64_t z = 1) : x(x), y(y), z(z) {}
};

struct Launch {
  Dim3 grid, block;
  void* stream;
  int shared_bytes = 0;
  int cluster = 1;       // Blocks along x.
  bool overlap = false;  // See native/cuda/dependent_launch.cuh.
  bool load_balancing = false;  // Whether a cluster's blocks go where there is room, not far apart.
};

class Cubin {
 public:
  // The image must outlive this. Nothing is asked of the driver until the first launch.
  explicit Cubin(const void* image) : image_(static_cast<const char*>(image)) {}

  // `name` is that of an `extern "C"` kernel, and a string literal.
  template <class... Arguments>
  int launch(const char* name, const Launch& how, const Arguments&... arguments) {
    Kernel* kernel;
    SPEEDTRAP_TRY(find(name, &kernel));
    CUlaunchAttribute attributes[3];
    const CUlaunchConfig config = configure(*kernel, how, attributes);
    const void* pointers[] = {&arguments...};
    return SPEEDTRAP_CU(cuLaunchKernelEx, &config, kernel->handle, const_cast<void**>(pointers),
                        nullptr);
  }

  // How many clusters of this launch fit on the GPU at once; 0 if not even one does. A cluster
  // cannot span two GPCs, so large ones leave some SMs idle. The answer is remembered by cluster
  // size, so a kernel's other launches must take the same resources.
  int resident_clusters(const char* name, Launch how, const Gpu& gpu) {
    Kernel* kernel;
    if (find(name, &kernel)) return 0;
    const std::lock_guard guard(lock_);
    const auto [known, is_new] = kernel->clusters.try_emplace({gpu.context_id, how.cluster}, 0);
    if (is_new) {
      CUlaunchAttribute attributes[3];
      how.grid = how.cluster;
      const CUlaunchConfig config = configure(*kernel, how, attributes);
      if (SPEEDTRAP_CU(cuOccupancyMaxActiveClusters, &known->second, kernel->handle, &config))
        known->second = 0;
    }
    return known->second;
  }

  // The value of the device code's `extern "C" __constant__ T speedtrap_traits`, by which a build
  // tells its host code what its macros came to. Null if it has none.
  template <class T>
  const T* traits() {
    if (!traits_.load()) traits_ = initial_value("speedtrap_traits");
    return static_cast<const T*>(traits_.load());
  }

 private:
  struct Kernel {
    const char* name;
    CUcontext context;
    CUfunction handle;  // A CUkernel, which the driver takes as a function of any context.
    bool can_overlap;
    Kernel* next;
    std::map<std::pair<unsigned long long, int>, int> clusters;
  };

  int find(const char* name, Kernel** found) {
    CUcontext context = nullptr;
    SPEEDTRAP_TRY(SPEEDTRAP_CU(cuCtxGetCurrent, &context));
    for (*found = kernels_.load(); *found; *found = (*found)->next)
      if ((*found)->name == name && (*found)->context == context) return kOk;
    if (context) return load(name, context, found);
    SPEEDTRAP_TRY(ensure_context());
    return find(name, found);
  }

  // Also allows the kernel all the shared memory of the device, and clusters of more than 8.
  int load(const char* name, CUcontext context, Kernel** loaded) {
    const std::lock_guard guard(lock_);
    if (!library_)
      SPEEDTRAP_TRY(SPEEDTRAP_CU(cuLibraryLoadData, &library_, image_, nullptr, nullptr, 0, nullptr,
                                 nullptr, 0));
    CUkernel kernel;
    CUdevice device;
    int major, most_bytes, static_bytes;
    SPEEDTRAP_TRY(SPEEDTRAP_CU(cuLibraryGetKernel, &kernel, library_, name));
    SPEEDTRAP_TRY(SPEEDTRAP_CU(cuCtxGetDevice, &device));
    SPEEDTRAP_TRY(SPEEDTRAP_CU(cuDeviceGetAttribute, &major,
                               CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device));
    SPEEDTRAP_TRY(SPEEDTRAP_CU(cuDeviceGetAttribute, &most_bytes,
                               CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, device));
    SPEEDTRAP_TRY(SPEEDTRAP_CU(cuKernelGetAttribute, &static_bytes,
                               CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, kernel, device));
    SPEEDTRAP_TRY(SPEEDTRAP_CU(cuKernelSetAttribute, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                               most_bytes - static_bytes, kernel, device));
    if (major >= 9)
      SPEEDTRAP_TRY(SPEEDTRAP_CU(cuKernelSetAttribute,
                                 CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1, kernel,
                                 device));
    // Never freed, since other threads walk the list without the lock.
    kernels_ = *loaded =
        new Kernel{name, context, reinterpret_cast<CUfunction>(kernel), major >= 9, kernels_, {}};
    return kOk;
  }

  static CUlaunchConfig configure(const Kernel& kernel, const Launch& how,
                                  CUlaunchAttribute (&attributes)[3]) {
    unsigned count = 0;
    if (how.cluster > 1) {
      attributes[count].id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION;
      attributes[count++].value.clusterDim = {unsigned(how.cluster), 1, 1};
    }
    if (how.cluster > 1 && how.load_balancing) {
      attributes[count].id = CU_LAUNCH_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE;
      attributes[count++].value.clusterSchedulingPolicyPreference =
          CU_CLUSTER_SCHEDULING_POLICY_LOAD_BALANCING;
    }
    if (how.overlap && kernel.can_overlap) {
      attributes[count].id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
      attributes[count++].value.programmaticStreamSerializationAllowed = 1;
    }
    return {how.grid.x,  how.grid.y,  how.grid.z, how.block.x, how.block.y, how.block.z,
            unsigned(how.shared_bytes), static_cast<CUstream>(how.stream), attributes, count};
  }

  // A cubin is an ELF file. Reading a constant from it needs no copy from the device, which would
  // wait for the GPU and could not be done while a graph is captured.
  const void* initial_value(const char* name) const {
    const auto& file = *reinterpret_cast<const Elf64_Ehdr*>(image_);
    const auto* sections = reinterpret_cast<const Elf64_Shdr*>(image_ + file.e_shoff);
    for (const Elf64_Shdr* table = sections; table < sections + file.e_shnum; ++table) {
      if (table->sh_type != SHT_SYMTAB) continue;
      const auto* symbols = reinterpret_cast<const Elf64_Sym*>(image_ + table->sh_offset);
      const char* names = image_ + sections[table->sh_link].sh_offset;
      for (size_t i = 0; i < table->sh_size / sizeof(Elf64_Sym); ++i)
        if (!std::strcmp(names + symbols[i].st_name, name))
          return image_ + sections[symbols[i].st_shndx].sh_offset + symbols[i].st_value;
    }
    return nullptr;
  }

  const char* const image_;
  std::mutex lock_;
  CUlibrary library_ = nullptr;
  std::atomic<Kernel*> kernels_ = nullptr;
  std::atomic<const void*> traits_ = nullptr;
};

}  // namespace speedtrap::host

// For Python, which keeps both the image and the result for the life of the process.
SPEEDTRAP_EXPORT __attribute__((weak)) void* speedtrap_open_cubin(const void* image) {
  return new speedtrap::host::Cubin(image);
}
