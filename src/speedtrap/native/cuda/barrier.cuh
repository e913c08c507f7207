// A barrier in shared memory that counts arrivals, and bytes that the copy engine delivers.
#pragma once

#include "native/cuda/cluster.cuh"

namespace speedtrap::cuda {

// A phase ends when all arrivals and all expected bytes are in. Phases alternate in parity,
// starting with 0, so waiting for parity 1 on a new barrier returns at once.
class Barrier {
 public:
  SPEEDTRAP_DEVICE uint32_t address() const { return shared_address(&state_); }

  // By one thread, followed by publish_barriers() and a block or cluster barrier.
  SPEEDTRAP_DEVICE void init(int arrivals) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address()), "r"(arrivals));
  }

  SPEEDTRAP_DEVICE void arrive() {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(address()) : "memory");
  }

  // Arrives on this barrier's twin in another block of the cluster.
  SPEEDTRAP_DEVICE void arrive_in_block(int rank) {
    asm volatile("mbarrier.arrive.shared::cluster.b64 _, [%0];" ::"r"(address_in_block(this, rank))
                 : "memory");
  }

  SPEEDTRAP_DEVICE void arrive_expecting(int bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address()),
                 "r"(bytes)
                 : "memory");
  }

  SPEEDTRAP_DEVICE void wait(int parity) const {
    asm volatile(
        "{ .reg .pred done;\n"
        "  AGAIN: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;\n"
        "  @!done bra AGAIN; }" ::"r"(address()),
        "r"(parity)
        : "memory");
  }

 private:
  uint64_t state_;
};

// Writes the twin of `to` in the block of that rank, and counts 4 bytes on the twin of `landed`.
SPEEDTRAP_DEVICE void send_to_block(void* to, uint32_t bits, Barrier& landed, int rank) {
  asm volatile("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.b32 [%0], %1, [%2];"
               :
               : "r"(address_in_block(to, rank)), "r"(bits), "r"(address_in_block(&landed, rank))
               : "memory");
}

// Makes initialised barriers visible to the copy engine and to the rest of the cluster.
SPEEDTRAP_DEVICE void publish_barriers() {
  asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
}

}  // namespace speedtrap::cuda
