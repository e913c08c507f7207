// cp.async: a thread copies 16 bytes from global to shared memory, and waits for them later.
#pragma once

#include "native/cuda/barrier.cuh"

namespace speedtrap::cuda {

// If not `exists`, nothing is read and zeros are written.
SPEEDTRAP_DEVICE void copy_async(void* to, const void* from, bool exists) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(to)), "l"(from),
               "r"(exists ? 16 : 0)
               : "memory");
}

// Counts as this thread's arrival, once its copies so far have landed.
SPEEDTRAP_DEVICE void arrive_after_copies(Barrier& barrier) {
  asm volatile("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];" ::"r"(barrier.address())
               : "memory");
}

SPEEDTRAP_DEVICE void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

// Waits until at most `Pending` of this thread's groups of copies are still under way.
template <int Pending>
SPEEDTRAP_DEVICE void wait_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(Pending) : "memory");
}

}  // namespace speedtrap::cuda
