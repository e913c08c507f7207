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
  SPEEDTRAP_DEVICE TileScheduler(const Params& p, const ClusterShape& cluster, unsigned skipped = 0)
      : p_(p), cluster_(cluster), stride_(gridDim.x >> cluster.size_log2) {
    index_ = first_index() + skipped * stride_;
    if (kStreamK && index_ >= p.jobs) start_stream_k();
  }

  SPEEDTRAP_DEVICE bool more() const { return index_ < end(); }

  SPEEDTRAP_DEVICE void advance(unsigned jobs = 1) {
    index_ += jobs * stride_;
    if (kStreamK && segment_ == kWhole && index_ >= p_.jobs) start_stream_k();
  }

  SPEEDTRAP_DEVICE Job job() const {
    const auto [plane, tile] = p_.tiles.divide(index_);
    const auto place = p_.order(tile);
    return job_at(place.row, place.col, plane);
  }

  // The same for the cluster's first, in fewer instructions.
  SPEEDTRAP_DEVICE Job first_job() const {
    const FirstJob first = p_.first[cluster_.index()];
    return job_at(first.row, first.col, first.plane);
  }

  SPEEDTRAP_DEVICE bool first() const { return index_ == first_index(); }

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
  SPEEDTRAP_DEVICE const Params& params() const { return p_; }
  SPEEDTRAP_DEVICE int stride() const { return stride_; }
  SPEEDTRAP_DEVICE const StreamK& stream_k() const {
    return reinterpret_cast<const StreamK&>(p_.tail);
  }

 private:
  SPEEDTRAP_DEVICE Job job_at(int row, int col, unsigned plane) const {
    const auto [item, split] = p_.splits.divide(plane);
    return {(row * cluster_.rows + cluster_.my_row()) * kTileM,
            (col * cluster_.cols + cluster_.my_col()) * tile_cols(p_), int(item), int(split)};
  }

  SPEEDTRAP_DEVICE unsigned first_index() const { return p_.first[cluster_.index()].index; }
  SPEEDTRAP_DEVICE unsigned end() const { return p_.jobs + (kStreamK ? stream_k().jobs : 0); }
  SPEEDTRAP_DEVICE const StreamK::Segment& segment() const { return stream_k().segments[segment_]; }
  SPEEDTRAP_DEVICE StreamK::Assignment assignment() const {
    return stream_k().assignments[cluster_.index()];
  }

  SPEEDTRAP_DEVICE void start_stream_k() {
    segment_ = assignment().segment, index_ = p_.jobs + assignment().job;
    stride_ = segment().clusters;
  }

  const Params& p_;
  const ClusterShape& cluster_;
  unsigned index_, stride_;
  int segment_ = kWhole;
};

}  // namespace
}  // namespace speedtrap::cuda
