// Balances jobs of unequal length among persistent blocks.
#pragma once

#include "native/cuda/types.h"

namespace speedtrap::cuda {

// A counter in global memory that deals out the jobs after each block's first. For one thread
// of each block. `Order` has the number of `jobs`, and 16 bytes at `counter`.
//
// Its memory comes uninitialised, and a memset would cost a launch. So block 0 clears it and then
// sets a tag, the others wait for that before they first count, and the last to count removes it.
template <class Order>
class JobQueue {
 public:
  SPEEDTRAP_DEVICE explicit JobQueue(const Order& order) : order_(order) {
    if (blockIdx.x == 0 && order.jobs > gridDim.x) {
      *count() = 0;
      asm volatile("st.release.gpu.global.u64 [%0], %1;" ::"l"(tag()), "l"(kTag) : "memory");
    }
  }

  // The answer is not needed until `take`, so a call some time before that hides its latency.
  SPEEDTRAP_DEVICE void request() {
    if (order_.jobs <= gridDim.x) return;
    while (!is_open_) {
      uint64_t seen;
      asm volatile("ld.acquire.gpu.global.u64 %0, [%1];" : "=l"(seen) : "l"(tag()) : "memory");
      is_open_ = seen == kTag;
    }
    ticket_ = atomicAdd(count(), 1);
  }

  // The number of the next job, which may be past the last.
  SPEEDTRAP_DEVICE unsigned take() {
    if (is_open_ && ticket_ == order_.jobs - 1) *tag() = 0;
    return gridDim.x + ticket_;
  }

 private:
  static constexpr uint64_t kTag = 0x9d2c5680a7e13b4f;

  SPEEDTRAP_DEVICE uint64_t* tag() const { return static_cast<uint64_t*>(order_.counter); }
  SPEEDTRAP_DEVICE unsigned* count() const { return reinterpret_cast<unsigned*>(tag() + 1); }

  const Order& order_;
  unsigned ticket_ = 0;
  bool is_open_ = false;
};

}  // namespace speedtrap::cuda
