// Which clusters of a persistent launch are neighbours on the chip.
//
// Multiprocessors come in groups, whose sizes differ from card to card. Loads of one line from
// within a group are merged on their way to L2, which saves power, and at full load power is
// speed. CUDA does not say which group a block lands in, so this finds out by experiment. The
// answer only ever permutes work, so a wrong one costs a little speed and nothing else.
#pragma once

#include <algorithm>
#include <iterator>
#include <mutex>
#include <numeric>
#include <utility>

#include "native/cuda/launch.cuh"

namespace speedtrap::cuda {
namespace {

constexpr int kMostMultiprocessors = 144;

__global__ void note_multiprocessor(volatile int* seen) {
  int multiprocessor;
  asm("mov.u32 %0, %%smid;" : "=r"(multiprocessor));
  for (int i = 0; i < 4; ++i) __nanosleep(1000);  // Stay until the other blocks are placed.
  seen[blockIdx.x] = multiprocessor + 1;
}

template <int Cluster>
class Neighbours {
 public:
  // The clusters of a full launch, group by group; null until the experiment has run. The first
  // call queues it on `stream`, and no call waits for it.
  static const uint8_t* in_order(void* stream) {
    static Neighbours of_device[kDevices];
    int device = 0;
    return cudaGetDevice(&device) || device >= kDevices ? nullptr : of_device[device].get(stream);
  }

 private:
  static constexpr int kDevices = 16, kTrialBlocks = 720;
  static constexpr int kTrialSizes[] = {3, 5, 8};  // A cluster never spans two groups.

  struct Seen {
    int trials[std::size(kTrialSizes)][kTrialBlocks], real[kMostMultiprocessors];
  };

  const uint8_t* get(void* stream) {
    const std::lock_guard<std::mutex> guard(lock_);
    if (!started_) start(stream);
    if (!known_ && seen_) conclude();
    return known_ ? order_ : nullptr;
  }

  void start(void* stream) {
    cudaStreamCaptureStatus capture;
    if (cudaStreamIsCapturing(static_cast<cudaStream_t>(stream), &capture) || capture) return;
    started_ = true, blocks_ = multiprocessors() / Cluster * Cluster;
    auto mode = cudaStreamCaptureModeRelaxed;  // Another thread may be capturing a graph.
    cudaThreadExchangeStreamCaptureMode(&mode);
    if (blocks_ > kMostMultiprocessors || cudaMallocHost(&seen_, sizeof(Seen))) seen_ = nullptr;
    cudaThreadExchangeStreamCaptureMode(&mode);
    if (!seen_) return;
    *seen_ = {};
    const auto place = [&](int* seen, unsigned blocks, int size) {
      launch<note_multiprocessor>({blocks, 32, stream, kMostSharedBytes, size}, seen);
    };
    for (size_t i = 0; i < std::size(kTrialSizes); ++i)
      place(seen_->trials[i], kTrialBlocks, kTrialSizes[i]);
    place(seen_->real, blocks_, Cluster);
  }

  void conclude() {
    const volatile Seen& seen = *seen_;
    for (int i = 0; i < blocks_; ++i)
      if (!seen.real[i]) return;
    uint8_t group[256];
    std::iota(group, group + 256, 0);
    for (size_t i = 0; i < std::size(kTrialSizes); ++i)
      for (int block = 0; block < kTrialBlocks; ++block) {
        const uint8_t mine = group[uint8_t(seen.trials[i][block])];
        const uint8_t first = group[uint8_t(seen.trials[i][block - block % kTrialSizes[i]])];
        if (mine != first) std::replace(group, group + 256, mine, first);
      }
    const auto rank = [&](int cluster) {  // Large groups first, so that small ones fill the gaps.
      const uint8_t mine = group[uint8_t(seen.real[cluster * Cluster])];
      return std::make_pair(-std::count(group, group + 256, mine), mine);
    };
    std::iota(order_, order_ + blocks_ / Cluster, 0);
    std::stable_sort(order_, order_ + blocks_ / Cluster, [&](int a, int b) { return rank(a) < rank(b); });
    known_ = true;
  }

  std::mutex lock_;
  bool started_ = false, known_ = false;
  int blocks_ = 0;
  Seen* seen_ = nullptr;
  uint8_t order_[kMostMultiprocessors];
};

// The first job of each cluster of a launch.
struct Seating {
  uint8_t first_job[kMostMultiprocessors];

  // Jobs run down the `cols` columns of one band after another, each `band` high. Neighbours get a
  // patch of them that is `height` high, if `order` is known. It lists all the clusters that fit on
  // the card, of which the first `count` are launched.
  void arrange(int count, int band, int cols, int height, const uint8_t* order) {
    std::iota(first_job, first_job + count, 0);
    if (!order) return;
    cols = std::min(cols, ceil_div(count, band));
    for (int first = 0; first < count; first += band * cols)
      for (int top = 0, leftwards = 0; top < band; top += height, leftwards ^= 1)
        for (int col = 0; col < cols; ++col)
          for (int row = top; row < std::min(top + height, band); ++row) {
            const int job = first + (leftwards ? cols - 1 - col : col) * band + row;
            if (job >= count) break;
            while (*order >= count) ++order;
            first_job[*order++] = job;
          }
  }
};

}  // namespace
}  // namespace speedtrap::cuda
