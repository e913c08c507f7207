// Gives clusters in the same GPC (a group of about 16 SMs) tiles that share operands.
//
// Loads of one line from within a GPC are merged on their way to L2. That saves power, and at full
// load the card's clock is limited by power. CUDA does not say which GPC a block lands in, and
// their sizes differ from card to card, so the host finds out by experiment. The answer only
// permutes the tiles, so a wrong one costs a little speed and nothing else.
#pragma once

#include <algorithm>
#include <iterator>
#include <numeric>

#include "native/host/launcher.h"
#include "ops/matmul/cuda/persistent_params.h"

namespace speedtrap::cuda {

class ClustersByGpc {
 public:
  // The indices of the clusters of a full launch, GPC by GPC; null until the experiment has run.
  // The first call queues it on `stream`, and no call waits for it.
  static const uint8_t* get(host::Cubin& cubin, const host::Gpu& gpu, int cluster, void* stream) {
    static std::mutex lock;
    static std::map<std::pair<unsigned long long, int>, ClustersByGpc> experiments;
    const std::lock_guard guard(lock);
    ClustersByGpc& it = experiments[{gpu.context_id, cluster}];
    if (!it.started_) it.start(cubin, gpu.multiprocessors / cluster * cluster, cluster, stream);
    if (!it.known_ && it.seen_) it.conclude(cluster);
    return it.known_ ? it.order_ : nullptr;
  }

 private:
  // A cluster never spans two GPCs, so many clusters of these sizes show which SMs share one.
  static constexpr int kTrialBlocks = 720, kTrialSizes[] = {3, 5, 8};

  // For each block, its SM's number plus one. The GPU writes this host memory.
  struct Seen {
    int trials[std::size(kTrialSizes)][kTrialBlocks], real[kMostMultiprocessors];
  };

  void start(host::Cubin& cubin, int blocks, int cluster, void* stream) {
    if (host::is_capturing(stream)) return;
    started_ = true, blocks_ = blocks;
    if (blocks > kMostMultiprocessors) return;
    auto mode = CU_STREAM_CAPTURE_MODE_RELAXED;  // Another thread may be capturing a graph.
    SPEEDTRAP_CU(cuThreadExchangeStreamCaptureMode, &mode);
    if (SPEEDTRAP_CU(cuMemAllocHost, reinterpret_cast<void**>(&seen_), sizeof(Seen))) seen_ = nullptr;
    SPEEDTRAP_CU(cuThreadExchangeStreamCaptureMode, &mode);
    if (!seen_) return;
    *seen_ = {};
    const auto place = [&](int* seen, int count, int size) {
      cubin.launch("speedtrap_record_sm", {count, 32, stream, kMostSharedBytes, size}, seen);
    };
    for (size_t i = 0; i < std::size(kTrialSizes); ++i)
      place(seen_->trials[i], kTrialBlocks, kTrialSizes[i]);
    place(seen_->real, blocks, cluster);
  }

  void conclude(int cluster) {
    const volatile Seen& seen = *seen_;
    for (int i = 0; i < blocks_; ++i)
      if (!seen.real[i]) return;
    uint8_t gpc[256];
    std::iota(gpc, gpc + 256, 0);
    for (size_t i = 0; i < std::size(kTrialSizes); ++i)
      for (int block = 0; block < kTrialBlocks; ++block) {
        const uint8_t mine = gpc[uint8_t(seen.trials[i][block])];
        const uint8_t first = gpc[uint8_t(seen.trials[i][block - block % kTrialSizes[i]])];
        if (mine != first) std::replace(gpc, gpc + 256, mine, first);
      }
    const auto rank = [&](int index) {  // Large GPCs first, so that small ones fill the gaps.
      const uint8_t mine = gpc[uint8_t(seen.real[index * cluster])];
      return std::make_pair(-std::count(gpc, gpc + 256, mine), mine);
    };
    uint8_t* const end = order_ + blocks_ / cluster;
    std::iota(order_, end, 0);
    std::stable_sort(order_, end, [&](int a, int b) { return rank(a) < rank(b); });
    known_ = true;
  }

  bool started_ = false, known_ = false;
  int blocks_ = 0;
  Seen* seen_ = nullptr;
  uint8_t order_[kMostMultiprocessors];
};

// Jobs are numbered down the `cols` columns of one band of tiles after another, each `band` tiles
// high. Clusters of one GPC get a rectangle of them that is `height` high.
struct Placement {
  int band, cols, height;
  const uint8_t* by_gpc;  // From ClustersByGpc; null to deal the jobs out in order.

  // Fills in the first job of each of the first `count` clusters.
  void assign(uint8_t* first_job, int count) const {
    std::iota(first_job, first_job + count, 0);
    if (!by_gpc) return;
    const uint8_t* next = by_gpc;
    const int width = std::min(cols, ceil_div(count, band));
    for (int first = 0; first < count; first += band * width)
      for (int top = 0, leftwards = 0; top < band; top += height, leftwards ^= 1)
        for (int col = 0; col < width; ++col)
          for (int row = top; row < std::min(top + height, band); ++row) {
            const int job = first + (leftwards ? width - 1 - col : col) * band + row;
            if (job >= count) break;
            while (*next >= count) ++next;
            first_job[*next++] = job;
          }
  }
};

}  // namespace speedtrap::cuda
