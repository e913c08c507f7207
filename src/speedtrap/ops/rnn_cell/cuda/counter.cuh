// Lets some blocks of a launch wait for others, through a counter in global memory. Each stream has
// a counter of its own, since its launches run one after another, and each launch leaves it at
// zero.
#pragma once

#include "ops/rnn_cell/cuda/tiling.h"

namespace speedtrap::rnn {

static __device__ uint32_t counters[kCounters];

// By a whole block, after its writes.
SPEEDTRAP_DEVICE void signal_counter(const Counter& counter) {
  if (counter.index < 0) return;
  __syncthreads();
  if (threadIdx.x == 0)
    asm volatile("red.release.gpu.global.add.u32 [%0], 1;" ::"l"(&counters[counter.index])
                 : "memory");
}

// By a whole block. The last one through takes the counter round to zero.
SPEEDTRAP_DEVICE void await_counter(const Counter& counter) {
  if (counter.index < 0) return;
  if (threadIdx.x == 0) {
    uint32_t seen;
    do {
      asm volatile("ld.acquire.gpu.global.u32 %0, [%1];"
                   : "=r"(seen)
                   : "l"(&counters[counter.index])
                   : "memory");
    } while (seen < counter.signals);
    atomicInc(&counters[counter.index], counter.signals + counter.waiters - 1);
  }
  __syncthreads();
}

}  // namespace speedtrap::rnn
