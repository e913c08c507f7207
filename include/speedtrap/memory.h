// Memory on either device, for programs that would rather not call CUDA themselves.
#pragma once

#include <cstddef>
#include <memory>

#include "speedtrap/core.h"

namespace speedtrap {
inline namespace v1 {

// Why ops cannot run on the device; empty if they can.
SPEEDTRAP_API std::string why_unavailable(Device device);

// Waits for the work queued on the options' stream. It does nothing for the CPU.
SPEEDTRAP_API void synchronize(Device device, const Options& options = {});

// Owns uninitialised bytes. Copies are ordered with the default stream, and wait until done.
class SPEEDTRAP_API Buffer {
 public:
  Buffer(size_t bytes, Device device);

  void* data() const { return memory_.get(); }
  size_t bytes() const { return bytes_; }
  void copy_from_host(const void* from);
  void copy_to_host(void* to) const;

 private:
  std::unique_ptr<void, void (*)(void*)> memory_;
  size_t bytes_;
  Device device_;
};

}  // namespace v1
}  // namespace speedtrap
