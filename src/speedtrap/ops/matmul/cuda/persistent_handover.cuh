// How sums pass from a relay's helpers to its anchor: see relay.cuh.
//
// They keep the order of the registers, in rows of 16 bytes for each consumer thread. The anchor's
// producer loads them into the ring, as if they were further stages.
#pragma once

#include "ops/matmul/cuda/persistent_route.cuh"
#include "ops/matmul/cuda/persistent_writer.cuh"

namespace speedtrap::cuda {
namespace {

constexpr int kSumsBytes = 4 * kTileM * kTileN, kRowBytes = 16 * kTeam * kWarpgroup;
constexpr int kRows = kSumsBytes / kRowBytes;
constexpr int kLoads = ceil_div(kRows, int(sizeof(Stage)) / kRowBytes);
constexpr int kRowsALoad = ceil_div(kRows, kLoads);

SPEEDTRAP_DEVICE float* four_of(Sums& sums, int row) {
  return sums[row / (kTileN / 8)].sums + row % (kTileN / 8) * 4;
}

// A helper's consumers. No anchor is ready before a helper's last job, so that announces them all.
SPEEDTRAP_DEVICE void hand_over(const Route& route, Sums& sums) {
  const Relay& relay = route.relay();
  const auto slot = [&](int job) { return relay.slot<kCluster>(route.helper(), job, my_rank()); };
  char* const to = relay.sums(slot(route.relayed_job()), kSumsBytes) + 16 * threadIdx.x;
#pragma unroll
  for (int row = 0; row < kRows; ++row) {
    const float* x = four_of(sums, row);
    __stcg(reinterpret_cast<float4*>(to + row * kRowBytes), float4{x[0], x[1], x[2], x[3]});
  }
  if (!route.last()) return;
  sync_threads(kTeamBarrier, kTeam * kWarpgroup);
  for (int job = route.relayed_job() - threadIdx.x * route.stride(); job >= 0;
       job -= kTeam * kWarpgroup * route.stride())
    relay.announce(slot(job));
}

// An anchor's producer.
SPEEDTRAP_DEVICE void fetch_sums(const Route& route, Shared& shared, Cursor& at) {
  const Relay& relay = route.relay();
#pragma unroll 1
  for (int helper = 0; helper < relay.helpers; ++helper) {
    const int slot = relay.slot<kCluster>(helper, route.relayed_job(), my_rank());
    relay.await(slot);
#pragma unroll 1
    for (int row = 0; row < kRows; row += kRowsALoad, at.advance()) {
      const int bytes = min(kRowsALoad, kRows - row) * kRowBytes;
      Barrier& full = shared.pipeline.acquire(at, bytes);
      const char* from = relay.sums(slot, kSumsBytes) + row * kRowBytes;
      bulk_load(&shared.stages[at.stage], from, bytes, full);
    }
  }
}

// An anchor's consumers.
SPEEDTRAP_DEVICE void take_over(const Route& route, Shared& shared, Cursor& at, Sums& sums) {
#pragma unroll 1
  for (int helper = 0; helper < route.relay().helpers; ++helper) {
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
      shared.pipeline.release(at.stage);
      at.advance();
    }
  }
}

}  // namespace
}  // namespace speedtrap::cuda
