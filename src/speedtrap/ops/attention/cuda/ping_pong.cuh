// FlashAttention-3's ping-pong scheduling: warpgroups take turns to issue their products, so that
// the tensor cores work for one while the others compute exponentials. It uses the named barriers
// from 1 on.
#pragma once

#include "native/cuda/warp.cuh"

namespace speedtrap::flash {

using namespace cuda;

template <int Warpgroups, bool Enabled = true>
struct PingPong {
  int me;

  SPEEDTRAP_DEVICE explicit PingPong(int warpgroup) : me(warpgroup) {
    if (me == Warpgroups - 1) pass();
  }
  SPEEDTRAP_DEVICE void wait() const {
    if constexpr (Enabled) sync_threads(1 + me, 2 * kWarpgroup);
  }
  SPEEDTRAP_DEVICE void pass() const {
    if constexpr (Enabled) arrive_threads(me == Warpgroups - 1 ? 1 : 2 + me, 2 * kWarpgroup);
  }
};

}  // namespace speedtrap::flash
