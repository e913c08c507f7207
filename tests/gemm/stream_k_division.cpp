// Checks on the host that Stream-K runs every step of every job once. It prints the first fault.
#include <cstdio>
#include <numeric>
#include <random>
#include <vector>

#include "ops/matmul/cuda/stream_k.h"

using namespace speedtrap::cuda;

const char* fault(int jobs, int steps, int segments, int room, std::mt19937& random) {
  StreamK plan{};
  const int clusters = divide(plan, jobs, steps, segments, room, {3.5f, float(random() % 16), 2});
  if (clusters > room || plan.peers * jobs > room) return "it does not fit";
  uint8_t order[kMostMultiprocessors];
  std::iota(order, order + room, 0);
  std::shuffle(order, order + room, random);
  const int band = 1 + random() % 16, cols = 1 + random() % 40, height = 1 + random() % 15;
  assign_clusters(plan, room, {band, cols, height, random() % 2 ? order : nullptr});

  std::vector<int> runs(jobs * steps);
  for (int cluster = 0; cluster < room; ++cluster) {
    const auto [which, first] = plan.assignments[cluster];
    const auto& segment = plan.segments[which];
    if ((first < jobs) != (cluster < clusters)) return "the wrong clusters take part";
    if (first >= jobs) continue;
    if ((which == kOwner) != (cluster >= clusters - jobs)) return "the owners are not last";
    if (segment.steps < 1) return "a segment is empty";
    for (int job = first; job < jobs; job += segment.clusters)
      for (int step = 0; step < segment.steps; ++step) ++runs.at(job * steps + segment.first_step + step);
  }
  return std::count(runs.begin(), runs.end(), 1) == jobs * steps ? nullptr : "a step is not run once";
}

int main() {
  std::mt19937 random(0);
  for (int room : {1, 2, 15, 30, 57, 66, 132, 144})
    for (int jobs = 0; jobs < room; ++jobs)
      for (int steps : {1, 2, 3, 7, 12, 13, 64, 401})
        for (int segments : {1, 2, 3, 5, 12, 40})
          if (const char* text = fault(jobs, steps, segments, room, random))
            return !!std::printf("%s: %d jobs, %d steps, %d segments, room %d", text, jobs, steps, segments, room);
}
