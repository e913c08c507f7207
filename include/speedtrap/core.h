// What every op takes: views of the caller's memory, and options. Failures are thrown as Error.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#define SPEEDTRAP_API __attribute__((visibility("default")))

namespace speedtrap {
inline namespace v1 {

enum class Dtype { fp32, fp16, bf16, int64, int32 };
enum class Device { cpu, cuda };  // cuda is the calling thread's current GPU.

using Shape = std::vector<int64_t>;

// Describes memory, and does not own it. An op writes only through its outputs.
struct SPEEDTRAP_API Tensor {
  void* data;
  Dtype dtype;
  Shape shape;
  Device device;
  Shape strides;  // In elements; none is negative.

  // With no strides given, it is contiguous and row-major.
  Tensor(const void* data, Dtype dtype, Shape shape, Device device = Device::cpu,
         Shape strides = {});
  Tensor(const float* data, Shape shape, Device device = Device::cpu)
      : Tensor(data, Dtype::fp32, std::move(shape), device) {}
  Tensor(const int64_t* data, Shape shape, Device device = Device::cpu)
      : Tensor(data, Dtype::int64, std::move(shape), device) {}
  Tensor(const int32_t* data, Shape shape, Device device = Device::cpu)
      : Tensor(data, Dtype::int32, std::move(shape), device) {}

  int64_t elements() const;
  Tensor transposed() const;  // The same memory, with the last two dimensions swapped.
};

struct Options {
  void* stream = nullptr;  // A cudaStream_t. A GPU op returns once its work is queued there.
  int threads = 0;         // The most that a CPU op uses; 0 for OpenMP's default.
};

class SPEEDTRAP_API Error : public std::runtime_error {
 public:
  enum class Kind {
    invalid_argument,  // Shapes, dtypes or devices that do not fit together. Nothing was written.
    unsupported,       // Valid, but no kernel here takes it.
    unavailable,       // A build without CUDA, or a machine without a Hopper GPU.
    failed,            // Out of memory, or a CUDA error.
  };

  Error(Kind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}
  Kind kind() const noexcept { return kind_; }

 private:
  Kind kind_;
};

SPEEDTRAP_API int64_t item_size(Dtype dtype);

}  // namespace v1
}  // namespace speedtrap
