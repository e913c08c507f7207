// Clusters: blocks that run at the same time and can reach each other's shared memory.
#pragma once

#include "native/cuda/warp.cuh"

namespace speedtrap::cuda {

SPEEDTRAP_DEVICE int cluster_rank() {
  int rank;
  asm("mov.u32 %0, %%cluster_ctarank;" : "=r"(rank));
  return rank;
}

// Along x. A launch without clusters has one block in each.
SPEEDTRAP_DEVICE int cluster_index() {
  int index;
  asm("mov.u32 %0, %%clusterid.x;" : "=r"(index));
  return index;
}

// Where `pointer`, into this block's shared memory, lies in the block of that rank.
SPEEDTRAP_DEVICE uint32_t address_in_block(const void* pointer, int rank) {
  uint32_t address;
  asm("mapa.shared::cluster.u32 %0, %1, %2;"
      : "=r"(address)
      : "r"(shared_address(pointer)), "r"(rank));
  return address;
}

SPEEDTRAP_DEVICE float4 load_from_block(const float* pointer, int rank) {
  float4 v;
  asm volatile("ld.shared::cluster.v4.f32 {%0, %1, %2, %3}, [%4];"
               : "=f"(v.x), "=f"(v.y), "=f"(v.z), "=f"(v.w)
               : "r"(address_in_block(pointer, rank)));
  return v;
}

// For all threads of the cluster. What they wrote before it can be read after it.
SPEEDTRAP_DEVICE void sync_cluster() {
  asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
}

// The same, but cheaper, since it orders no writes. Other work may come between its two halves.
SPEEDTRAP_DEVICE void arrive_in_cluster() {
  asm volatile("barrier.cluster.arrive.relaxed;" ::: "memory");
}
SPEEDTRAP_DEVICE void await_cluster() { asm volatile("barrier.cluster.wait;" ::: "memory"); }
SPEEDTRAP_DEVICE void meet_cluster() { arrive_in_cluster(), await_cluster(); }

}  // namespace speedtrap::cuda
