// All that the API asks of the CUDA runtime. Use it under `if constexpr (kWithCuda)`.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace speedtrap::api {

// An entry of cmake/kernels.cmake. It takes its kernel's struct, and the DType that picks a cubin.
using GpuKernel = int(const void* args, int32_t dtype);

}  // namespace speedtrap::api

namespace speedtrap::api::gpu {

std::string why_unavailable();
std::string describe(int status);
int multiprocessors();
void* allocate(size_t bytes);
void release(void* memory);
void copy(void* to, const void* from, size_t bytes);
void synchronize(void* stream);

// Device memory that lasts until the work queued on the stream during its life is done.
class Workspace {
 public:
  using Owner = std::pair<unsigned long long, unsigned long long>;  // A context's id and a stream's.
  struct Block {
    void* memory;
    size_t bytes;
    std::optional<Owner> owner;
  };

  explicit Workspace(void* stream) : stream_(stream) {}
  Workspace(const Workspace&) = delete;
  ~Workspace();

  void* stream() const { return stream_; }
  void* take(size_t bytes);
  void* take_zeros(size_t bytes);

 private:
  void* stream_;
  std::vector<Block> blocks_;
};

}  // namespace speedtrap::api::gpu
