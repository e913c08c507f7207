// The jobs of one cluster of the persistent GEMM: whole ones, and then its Stream-K segments.
#pragma once

#include "ops/matmul/cuda/persistent_config.cuh"

namespace speedtrap::cuda {
namespace {

// Where a block's share of one job lies.
struct Job {
  int row, col, item, split;
};

class TileScheduler {
 public:
  // The cluster's first `skipped` jobs are left to another consumer.
  SPEEDTRAP_DEVICE TileScheduler(const Params& p, unsigned skipped = 0)
      : p_(p), stride_(gridDim.x / kCluster) {
    index_ = first_job() + skipped * stride_;
    if (kStreamK && index_ >= p.jobs) start_stream_k();
  }

  SPEEDTRAP_DEVICE bool more() const { return index_ < end(); }

  SPEEDTRAP_DEVICE void advance(unsigned jobs = 1) {
    index_ += jobs * stride_;
    if (kStreamK && segment_ == kWhole && index_ >= p_.jobs) start_stream_k();
  }

  SPEEDTRAP_DEVICE Job job() const {
    const int rank = my_rank();
    const auto [plane, tile] = p_.tiles.divide(index_);
    const auto [item, split] = p_.splits.divide(plane);
    const auto place = p_.order(tile);
    return {(place.row * kClusterM + rank % kClusterM) * kTileM,
            (place.col * kClusterN + rank / kClusterM) * kOutCols, int(item), int(split)};
  }

  SPEEDTRAP_DEVICE bool first() const { return index_ == first_job(); }

  SPEEDTRAP_DEVICE bool last() const {
    if constexpr (kStreamK)
      if (segment_ == kWhole)
        return index_ + stride_ >= p_.jobs && assignment().job == stream_k().jobs;
    return index_ + stride_ >= end();
  }

  SPEEDTRAP_DEVICE int first_step() const { return kStreamK ? segment().first_step : 0; }
  SPEEDTRAP_DEVICE int steps() const { return kStreamK ? segment().steps : p_.steps; }

  SPEEDTRAP_DEVICE bool whole() const { return !kStreamK || segment_ == kWhole; }
  SPEEDTRAP_DEVICE bool is_owner() const { return kStreamK && segment_ == kOwner; }
  SPEEDTRAP_DEVICE bool is_peer() const { return kStreamK && segment_ >= kFirstPeer; }
  SPEEDTRAP_DEVICE int peer() const { return segment_ - kFirstPeer; }
  SPEEDTRAP_DEVICE int stream_k_job() const { return index_ - p_.jobs; }
  SPEEDTRAP_DEVICE int stride() const { return stride_; }
  SPEEDTRAP_DEVICE const StreamK& stream_k() const {
    return reinterpret_cast<const StreamK&>(p_.stream_k);
  }

 private:
  SPEEDTRAP_DEVICE unsigned first_job() const { return p_.first_job[blockIdx.x / kCluster]; }
  SPEEDTRAP_DEVICE unsigned end() const { return p_.jobs + (kStreamK ? stream_k().jobs : 0); }
  SPEEDTRAP_DEVICE const StreamK::Segment& segment() const { return stream_k().segments[segment_]; }
  SPEEDTRAP_DEVICE StreamK::Assignment assignment() const {
    return stream_k().assignments[blockIdx.x / kCluster];
  }

  SPEEDTRAP_DEVICE void start_stream_k() {
    segment_ = assignment().segment, index_ = p_.jobs + assignment().job;
    stride_ = segment().clusters;
  }

  const Params& p_;
  unsigned index_, stride_;
  int segment_ = kWhole;
};

}  // namespace
}  // namespace speedtrap::cuda
