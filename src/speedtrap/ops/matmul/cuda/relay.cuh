// A relay shares out the K of a last wave that has too few jobs to fill the card.
//
// Each of its jobs is cut along K into legs. Helpers run all legs but one, and leave their sums in
// a workspace. The anchor runs its own leg, which is longer, so that those sums are waiting when it
// is done; it adds them in a fixed order and writes the result. Clusters that are too few for a
// whole set of legs run short ones, of several jobs in turn. Those that run the same leg stay in
// step, and so share their loads in L2.
//
// Helpers never wait, and their blocks come before the anchors', so the launch need not fit on the
// card at once.
#pragma once

#include <atomic>
#include <chrono>
#include <cmath>

#include "native/cuda/placement.cuh"

namespace speedtrap::cuda {
namespace {

constexpr int kMostLegs = 12;
constexpr int kWhole = 0, kAnchor = 1, kFirstHelper = 2;  // The legs, and a job that has none.
constexpr int kRelayFlagBytes = 2048;                     // The sums follow them.
static_assert(kRelayFlagBytes >= kMostMultiprocessors * sizeof(uint64_t));

// What handing over takes, in steps.
struct Handover {
  float write, travel, read;
};

struct Relay {
  struct Leg {
    int first_step, steps, clusters;
  };
  struct Runner {
    uint8_t leg, job;  // A cluster with no part in the relay has the job `jobs`.
  };

  int jobs, helpers;  // The second counts the legs of one job that are handed over.
  Leg legs[kMostLegs + 1];
  Runner runners[kMostMultiprocessors];
  // Sums are ready when their flag holds the token. The anchor clears it, for a graph's next replay.
  uint64_t *flags, token;

  // Cuts `steps` into at most `count` legs, and returns how many of `room` clusters run them.
  int divide(int relayed_jobs, int steps, int count, int room, const Handover& time) {
    jobs = relayed_jobs;
    helpers = jobs ? std::min({count - 1, kMostLegs - 1, (room - 1) / jobs, steps - 1}) : 0;
    const int turns = helpers ? ceil_div(jobs, room - helpers * jobs) : 1;
    const auto turns_of = [&](int helper) { return helper == helpers - 1 ? turns : 1; };
    // A helper's sums must arrive just as an anchor that ran `anchor` steps comes to read them.
    const auto length = [&](int helper, float anchor) {
      return (anchor + helper * time.read - time.travel) / turns_of(helper) - time.write;
    };
    float fixed = 0, shares = 1;
    for (int i = 0; i < helpers; ++i) fixed += length(i, 0), shares += 1.0f / turns_of(i);
    const float anchor = (steps - fixed) / shares;

    int end = steps, clusters = jobs;
    float exact_end = steps;
    for (int i = helpers - 1; i >= 0; --i) {
      exact_end -= length(i, anchor);
      const int first = std::clamp<int>(std::ceil(exact_end), i + 1, end - 1);
      legs[kFirstHelper + i] = {first, end - first, ceil_div(jobs, turns_of(i))};
      end = first, clusters += legs[kFirstHelper + i].clusters;
    }
    legs[kWhole] = {0, steps, 0}, legs[kAnchor] = {0, end, jobs};
    return clusters;
  }

  // Gives each leg the next clusters of the launch, and seats them as Seating::arrange does.
  void seat(int room, int band, int cols, int height, const uint8_t* order) {
    std::fill(runners, runners + room, Runner{kWhole, uint8_t(jobs)});
    for (int i = 0, first = 0; i <= helpers; ++i) {
      const int leg = i < helpers ? kFirstHelper + i : kAnchor, count = legs[leg].clusters;
      uint8_t own[kMostMultiprocessors], *next = own;
      for (int at = 0; order && at < room; ++at)
        if (order[at] >= first && order[at] < first + count) *next++ = order[at] - first;
      Seating seating;
      seating.arrange(count, band, cols, height, order ? own : nullptr);
      for (int at = 0; at < count; ++at) runners[first++] = {uint8_t(leg), seating.first_job[at]};
    }
  }

  // The workspace may hold anything, so the token is one that it cannot have seen.
  void use(void* workspace) {
    static std::atomic<uint64_t> next = std::chrono::steady_clock::now().time_since_epoch().count();
    flags = static_cast<uint64_t*>(workspace), token = ++next * 0x9e3779b97f4a7c15;
  }

  // Each block of each leg that is handed over has a slot: a flag, and a tile of sums.
  template <int Blocks>
  SPEEDTRAP_DEVICE int slot(int helper, int job, int rank) const {
    return (helper * jobs + job) * Blocks + rank;
  }

  SPEEDTRAP_DEVICE char* sums(int slot, int tile_bytes) const {
    return reinterpret_cast<char*>(flags) + kRelayFlagBytes + slot * tile_bytes;
  }

  // By one thread, after a barrier with all that wrote the sums.
  SPEEDTRAP_DEVICE void announce(int slot) const {
    asm volatile("st.release.gpu.global.b64 [%0], %1;" ::"l"(flags + slot), "l"(token) : "memory");
  }

  // By the one thread that then has the copy engine fetch them.
  SPEEDTRAP_DEVICE void await(int slot) const {
    uint64_t seen;
    do asm volatile("ld.acquire.gpu.global.b64 %0, [%1];" : "=l"(seen) : "l"(flags + slot) : "memory");
    while (seen != token);
    asm volatile("fence.proxy.async.global;" ::: "memory");
    flags[slot] = 0;
  }
};

}  // namespace
}  // namespace speedtrap::cuda
