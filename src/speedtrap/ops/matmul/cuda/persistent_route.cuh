// The jobs of one cluster of the persistent GEMM: whole ones, and then its legs of a relay.
#pragma once

#include "ops/matmul/cuda/persistent_config.cuh"

namespace speedtrap::cuda {
namespace {

class Route {
 public:
  // `lead` jobs are left out at the start.
  SPEEDTRAP_DEVICE Route(const Params& p, unsigned lead = 0) : p_(p), stride_(gridDim.x / kCluster) {
    index_ = first_job() + lead * stride_;
    if (kRelayed && index_ >= p.jobs) join_relay();
  }

  SPEEDTRAP_DEVICE bool more() const { return index_ < end(); }

  SPEEDTRAP_DEVICE void advance(unsigned jobs = 1) {
    index_ += jobs * stride_;
    if (kRelayed && leg_ == kWhole && index_ >= p_.jobs) join_relay();
  }

  SPEEDTRAP_DEVICE Job job() const { return p_.job(index_, my_rank()); }
  SPEEDTRAP_DEVICE bool first() const { return index_ == first_job(); }

  SPEEDTRAP_DEVICE bool last() const {
    if constexpr (kRelayed)
      if (leg_ == kWhole) return index_ + stride_ >= p_.jobs && runner().job == relay().jobs;
    return index_ + stride_ >= end();
  }

  SPEEDTRAP_DEVICE int first_step() const { return kRelayed ? relay().legs[leg_].first_step : 0; }
  SPEEDTRAP_DEVICE int steps() const { return kRelayed ? relay().legs[leg_].steps : p_.steps; }

  SPEEDTRAP_DEVICE bool whole() const { return !kRelayed || leg_ == kWhole; }
  SPEEDTRAP_DEVICE bool anchors() const { return kRelayed && leg_ == kAnchor; }
  SPEEDTRAP_DEVICE bool helps() const { return kRelayed && leg_ >= kFirstHelper; }
  SPEEDTRAP_DEVICE int helper() const { return leg_ - kFirstHelper; }
  SPEEDTRAP_DEVICE int relayed_job() const { return index_ - p_.jobs; }
  SPEEDTRAP_DEVICE int stride() const { return stride_; }
  SPEEDTRAP_DEVICE const Relay& relay() const { return p_.relay[0]; }

 private:
  SPEEDTRAP_DEVICE unsigned first_job() const { return p_.seating.first_job[blockIdx.x / kCluster]; }
  SPEEDTRAP_DEVICE unsigned end() const { return p_.jobs + (kRelayed ? relay().jobs : 0); }
  SPEEDTRAP_DEVICE Relay::Runner runner() const { return relay().runners[blockIdx.x / kCluster]; }

  SPEEDTRAP_DEVICE void join_relay() {
    leg_ = runner().leg, index_ = p_.jobs + runner().job, stride_ = relay().legs[leg_].clusters;
  }

  const Params& p_;
  unsigned index_, stride_;
  int leg_ = kWhole;
};

}  // namespace
}  // namespace speedtrap::cuda
