#include "speedtrap/memory.h"

#include <cstdlib>
#include <cstring>

#include "cpp/arguments.h"
#include "cpp/runtime.h"

namespace speedtrap {
inline namespace v1 {
namespace {

void copy(void* to, const void* from, size_t bytes, Device device) {
  if (bytes && device == Device::cpu) std::memcpy(to, from, bytes);
  if constexpr (api::kWithCuda)
    if (bytes && device == Device::cuda) api::gpu::copy(to, from, bytes);
}

}  // namespace

std::string why_unavailable(Device device) {
  if (device == Device::cpu) return "";
  if constexpr (api::kWithCuda) return api::gpu::why_unavailable();
  return "this speedtrap was built without CUDA";
}

void synchronize(Device device, const Options& options) {
  if constexpr (api::kWithCuda)
    if (device == Device::cuda) api::gpu::synchronize(options.stream);
}

Buffer::Buffer(size_t bytes, Device device)
    : memory_(nullptr, std::free), bytes_(bytes), device_(device) {
  if (const std::string reason = why_unavailable(device); !reason.empty())
    throw Error(Error::Kind::unavailable, reason);
  if (device == Device::cpu && bytes < SIZE_MAX / 2)
    memory_.reset(std::aligned_alloc(64, bytes / 64 * 64 + 64));
  if constexpr (api::kWithCuda)
    if (device == Device::cuda) memory_ = {api::gpu::allocate(bytes), api::gpu::release};
  if (bytes && !memory_) api::check_status(kOutOfMemory);
}

void Buffer::copy_from_host(const void* from) { copy(data(), from, bytes_, device_); }
void Buffer::copy_to_host(void* to) const { copy(to, data(), bytes_, device_); }

}  // namespace v1
}  // namespace speedtrap
