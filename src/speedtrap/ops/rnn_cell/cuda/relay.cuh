// Lets some blocks of a launch wait for others, through a counter in global memory. Each stream has
// a counter of its own, since its launches run one after another, and each launch leaves it at
// zero.
#pragma once

#include <mutex>
#include <unordered_map>

#include "native/cuda/launch.cuh"

namespace speedtrap::rnn {

constexpr int kRelayCounters = 1024;
static __device__ uint32_t relay_counters[kRelayCounters];

// The blocks that wait must be few enough to leave room on the card for those that signal.
struct Relay {
  int counter = -1;  // None: nothing signals, and nothing waits.
  uint32_t signals = 0, waiters = 0;

  // By a whole block, after its writes.
  SPEEDTRAP_DEVICE void signal() const {
    if (counter < 0) return;
    __syncthreads();
    if (threadIdx.x == 0)
      asm volatile("red.release.gpu.global.add.u32 [%0], 1;" ::"l"(&relay_counters[counter])
                   : "memory");
  }

  // By a whole block. The last one through takes the counter round to zero.
  SPEEDTRAP_DEVICE void wait() const {
    if (counter < 0) return;
    if (threadIdx.x == 0) {
      uint32_t seen;
      do {
        asm volatile("ld.acquire.gpu.global.u32 %0, [%1];"
                     : "=r"(seen)
                     : "l"(&relay_counters[counter])
                     : "memory");
      } while (seen < signals);
      atomicInc(&relay_counters[counter], signals + waiters - 1);
    }
    __syncthreads();
  }
};

// The stream's counter, or -1. A stream that is being captured gets none: its graph may be replayed
// on any stream.
static inline int relay_counter_of(void* handle) {
  const auto stream = static_cast<cudaStream_t>(handle);
  cudaStreamCaptureStatus capture;
  unsigned long long id;
  if (cudaStreamIsCapturing(stream, &capture) || capture != cudaStreamCaptureStatusNone) return -1;
  if (cudaStreamGetId(stream, &id)) return -1;
  static std::mutex mutex;
  static std::unordered_map<unsigned long long, int> counters;
  const std::lock_guard lock(mutex);
  if (const auto found = counters.find(id); found != counters.end()) return found->second;
  const int next = counters.size();
  return next < kRelayCounters ? counters[id] = next : -1;
}

}  // namespace speedtrap::rnn
