// The tensor memory accelerator: copies boxes between global and shared memory by itself.
// What a box covers beyond the tensor reads as zero, and is not written.
#pragma once

#include "native/cuda/barrier.cuh"
#include "native/cuda/tensor_map.h"

namespace speedtrap::cuda {

// How readily L2 gives up the lines that a copy touches.
enum class Eviction : uint64_t {
  kNormal = 0x1000000000000000,
  kFirst = 0x12F0000000000000,
};

// `map` is a __grid_constant__ kernel parameter. One thread issues each of these.
SPEEDTRAP_DEVICE void prefetch_map(const CUtensorMap& map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(&map) : "memory");
}

SPEEDTRAP_DEVICE void tma_load(void* to, const CUtensorMap& map, Box box, Barrier& arrived,
                               Eviction eviction = Eviction::kNormal) {
  asm volatile(
      "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint"
      " [%0], [%1, {%2, %3, %4}], [%5], %6;" ::"r"(shared_address(to)),
      "l"(&map), "r"(box.x), "r"(box.line), "r"(box.plane), "r"(arrived.address()),
      "l"(uint64_t(eviction))
      : "memory");
}

// One read from L2 lands at the same place, and signals the same barrier, in several blocks.
SPEEDTRAP_DEVICE void tma_multicast(void* to, const CUtensorMap& map, Box box, Barrier& arrived,
                                    uint16_t blocks, Eviction eviction = Eviction::kNormal) {
  asm volatile(
      "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes"
      ".multicast::cluster.L2::cache_hint [%0], [%1, {%2, %3, %4}], [%5], %6, %7;" ::"r"(
          shared_address(to)),
      "l"(&map), "r"(box.x), "r"(box.line), "r"(box.plane), "r"(arrived.address()), "h"(blocks),
      "l"(uint64_t(eviction))
      : "memory");
}

// Only into L2.
SPEEDTRAP_DEVICE void tma_prefetch(const CUtensorMap& map, Box box) {
  asm volatile("cp.async.bulk.prefetch.tensor.3d.L2.global [%0, {%1, %2, %3}];" ::"l"(&map),
               "r"(box.x), "r"(box.line), "r"(box.plane));
}

// Contiguous bytes that will not be read again. All three numbers are multiples of 16.
SPEEDTRAP_DEVICE void bulk_load(void* to, const void* from, int bytes, Barrier& arrived) {
  asm volatile(
      "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint"
      " [%0], [%1], %2, [%3], %4;" ::"r"(shared_address(to)),
      "l"(from), "r"(bytes), "r"(arrived.address()), "l"(uint64_t(Eviction::kFirst))
      : "memory");
}

// By each thread that wrote shared memory which the copy engine or the tensor cores read next.
SPEEDTRAP_DEVICE void fence_async_proxy() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

SPEEDTRAP_DEVICE void tma_store(const CUtensorMap& map, Box box, const void* from,
                                Eviction eviction = Eviction::kNormal) {
  asm volatile(
      "cp.async.bulk.tensor.3d.global.shared::cta.bulk_group.L2::cache_hint"
      " [%0, {%1, %2, %3}], [%4], %5;" ::"l"(&map),
      "r"(box.x), "r"(box.line), "r"(box.plane), "r"(shared_address(from)), "l"(uint64_t(eviction))
      : "memory");
}

SPEEDTRAP_DEVICE void tma_commit_stores() { asm volatile("cp.async.bulk.commit_group;"); }

// Waits until at most `Pending` of this thread's groups of stores still read shared memory.
template <int Pending>
SPEEDTRAP_DEVICE void tma_wait_stores() {
  asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(Pending) : "memory");
}

}  // namespace speedtrap::cuda
