// Stream-K's fix-up: how partial sums pass from a job's peers to its owner. See `StreamK`.
//
// They keep the order of the registers, in rows of 16 bytes for each consumer thread. The owner's
// producer loads them into the ring of stages, as if they were further operand tiles.
#pragma once

#include "ops/matmul/cuda/persistent_scheduler.cuh"

namespace speedtrap::cuda {
namespace {

constexpr int kSumsBytes = 4 * kTileM * kTileN, kRowBytes = 16 * kTeam * kWarpgroup;
constexpr int kRows = kSumsBytes / kRowBytes;
constexpr int kLoads = ceil_div(kRows, int(sizeof(Stage)) / kRowBytes);
constexpr int kRowsALoad = ceil_div(kRows, kLoads);

SPEEDTRAP_DEVICE float* four_of(Sums& sums, int row) {
  return sums[row / (kTileN / 8)].sums + row % (kTileN / 8) * 4;
}

// Each block of each peer has a slot in the workspace for each job: a flag, and a tile of sums.
SPEEDTRAP_DEVICE int slot_of(const TileScheduler& tiles, int peer, int job) {
  const Params& p = tiles.params();
  return (peer * tiles.stream_k().jobs + job) * p.cluster.size + p.cluster.my_rank();
}

SPEEDTRAP_DEVICE char* sums_in(const StreamK& plan, int slot) {
  return reinterpret_cast<char*>(plan.flags) + kFlagBytes + slot * kSumsBytes;
}

// By one thread, after a barrier with all that wrote the sums.
SPEEDTRAP_DEVICE void set_flag(const StreamK& plan, int slot) {
  asm volatile("st.release.gpu.global.b64 [%0], %1;" ::"l"(plan.flags + slot), "l"(plan.token)
               : "memory");
}

// By the one thread that then has the copy engine fetch the sums.
SPEEDTRAP_DEVICE void await_flag(const StreamK& plan, int slot) {
  uint64_t seen;
  do {
    asm volatile("ld.acquire.gpu.global.b64 %0, [%1];" : "=l"(seen) : "l"(plan.flags + slot) : "memory");
  } while (seen != plan.token);
  asm volatile("fence.proxy.async.global;" ::: "memory");
  plan.flags[slot] = 0;
}

// By a peer's consumers. A peer that serves several jobs sets all their flags after the last,
// since no owner is ready for them any sooner.
SPEEDTRAP_DEVICE void store_partials(const TileScheduler& tiles, Sums& sums) {
  const StreamK& plan = tiles.stream_k();
  const auto slot = [&](int job) { return slot_of(tiles, tiles.peer(), job); };
  char* const to = sums_in(plan, slot(tiles.stream_k_job())) + 16 * threadIdx.x;
#pragma unroll
  for (int row = 0; row < kRows; ++row) {
    const float* x = four_of(sums, row);
    __stcg(reinterpret_cast<float4*>(to + row * kRowBytes), float4{x[0], x[1], x[2], x[3]});
  }
  if (!tiles.last()) return;
  sync_threads(kTeamBarrier, kTeam * kWarpgroup);
  for (int job = tiles.stream_k_job() - threadIdx.x * tiles.stride(); job >= 0;
       job -= kTeam * kWarpgroup * tiles.stride())
    set_flag(plan, slot(job));
}

// By both of an owner's producers. One `loads`, and the other only arrives.
SPEEDTRAP_DEVICE void load_partials(const TileScheduler& tiles, Shared& shared, Cursor& at,
                                    bool loads) {
  const StreamK& plan = tiles.stream_k();
#pragma unroll 1
  for (int peer = 0; peer < plan.peers; ++peer) {
    const int slot = slot_of(tiles, peer, tiles.stream_k_job());
    if (loads) await_flag(plan, slot);
#pragma unroll 1
    for (int row = 0; row < kRows; row += kRowsALoad, at.advance()) {
      const int bytes = min(kRowsALoad, kRows - row) * kRowBytes;
      Barrier& full = shared.pipeline.acquire(at, loads ? bytes : 0);
      const char* from = sums_in(plan, slot) + row * kRowBytes;
      if (loads) bulk_load(&shared.stages[at.stage], from, bytes, full);
    }
  }
}

// By an owner's consumers.
SPEEDTRAP_DEVICE void add_partials(const TileScheduler& tiles, Shared& shared, Cursor& at, Sums& sums) {
#pragma unroll 1
  for (int peer = 0; peer < tiles.stream_k().peers; ++peer) {
#pragma unroll
    for (int first = 0; first < kRows; first += kRowsALoad) {
      const float4* from = reinterpret_cast<const float4*>(&shared.stages[at.stage]) + threadIdx.x;
      shared.pipeline.wait(at);
#pragma unroll
      for (int row = first; row < min(first + kRowsALoad, kRows); ++row) {
        const float4 y = from[(row - first) * kRowBytes / 16];
        float* x = four_of(sums, row);
        x[0] += y.x, x[1] += y.y, x[2] += y.z, x[3] += y.w;
      }
      __syncwarp();
      release(tiles.params(), shared, at.stage);
      at.advance();
    }
  }
}

}  // namespace
}  // namespace speedtrap::cuda
