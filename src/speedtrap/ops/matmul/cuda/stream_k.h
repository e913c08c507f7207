// The host's side of Stream-K: dividing the last wave's K among the clusters. See `StreamK`.
#pragma once

#include <atomic>
#include <chrono>
#include <cmath>

#include "ops/matmul/cuda/placement.h"

namespace speedtrap::cuda {

// How long it takes to pass one tile of partial sums to its owner, counted in mainloop steps.
struct FixupCost {
  float write, travel, read;
};

// Cuts the `steps` of each of `jobs` into at most `count` segments. Returns how many of the `room`
// resident clusters take part.
inline int divide(StreamK& plan, int jobs, int steps, int count, int room, const FixupCost& cost) {
  const int peers =
      jobs ? std::min({count - 1, kMostSegments - 1, (room - 1) / jobs, steps - 1}) : 0;
  plan.jobs = jobs, plan.peers = peers;
  // The clusters that are left for the last peer may be too few for one job each.
  const int turns = peers ? ceil_div(jobs, room - peers * jobs) : 1;
  const auto turns_of = [&](int peer) { return peer == peers - 1 ? turns : 1; };
  // A peer's sums should arrive just as the owner, after its `owned` steps, comes to read them.
  const auto length = [&](int peer, float owned) {
    return (owned + peer * cost.read - cost.travel) / turns_of(peer) - cost.write;
  };
  float fixed = 0, shares = 1;
  for (int i = 0; i < peers; ++i) fixed += length(i, 0), shares += 1.0f / turns_of(i);
  const float owned = (steps - fixed) / shares;

  int end = steps, clusters = jobs;
  float exact_end = steps;
  for (int i = peers - 1; i >= 0; --i) {
    exact_end -= length(i, owned);
    const int first = std::clamp<int>(std::ceil(exact_end), i + 1, end - 1);
    plan.segments[kFirstPeer + i] = {first, end - first, ceil_div(jobs, turns_of(i))};
    end = first, clusters += plan.segments[kFirstPeer + i].clusters;
  }
  plan.segments[kWhole] = {0, steps, 0}, plan.segments[kOwner] = {0, end, jobs};
  return clusters;
}

// Gives each segment the next clusters of the launch, the owners last.
inline void assign_clusters(StreamK& plan, int room, const Placement& placement) {
  std::fill_n(plan.assignments, room, StreamK::Assignment{kWhole, uint8_t(plan.jobs)});
  for (int i = 0, first = 0; i <= plan.peers; ++i) {
    const int segment = i < plan.peers ? kFirstPeer + i : kOwner;
    const int count = plan.segments[segment].clusters;
    uint8_t by_gpc[kMostMultiprocessors], first_job[kMostMultiprocessors], *next = by_gpc;
    Placement own = placement;
    if (const uint8_t* all = placement.by_gpc) {
      for (int at = 0; at < room; ++at)
        if (all[at] >= first && all[at] < first + count) *next++ = all[at] - first;
      own.by_gpc = by_gpc;
    }
    own.assign(first_job, count);
    for (int at = 0; at < count; ++at) plan.assignments[first++] = {uint8_t(segment), first_job[at]};
  }
}

// The workspace is not cleared, so each launch gets a token that it cannot hold yet.
inline void use_workspace(StreamK& plan, void* workspace) {
  static std::atomic<uint64_t> next = std::chrono::steady_clock::now().time_since_epoch().count();
  plan.flags = static_cast<uint64_t*>(workspace), plan.token = ++next * 0x9e3779b97f4a7c15;
}

}  // namespace speedtrap::cuda
