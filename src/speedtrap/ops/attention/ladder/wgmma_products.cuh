// Attention's two products for a warpgroup's 64 queries. Each call issues one group of wgmma.
#pragma once

#include "ops/attention/ladder/running_softmax.cuh"

namespace speedtrap::flash {

using Tile = RowTile<T, 128, kSize>;
using Weights = Fragment<T, 128>;

constexpr int kStages = 2;

struct Tiles {
  Tile q, k[kStages], v[kStages];
};

// scores = q @ k^T, for this warpgroup's half of q.
SPEEDTRAP_DEVICE void issue_scores(Accumulator<128>& scores, const Tile& q, const Tile& k) {
  const int first = warp_index() / 4 * 64;
  wgmma_begin();
  multiply_transposed(scores, q, k, first);
  wgmma_commit();
}

// output += weights @ v. The weights come from registers.
SPEEDTRAP_DEVICE void issue_values(Accumulator<kSize>& output, Weights& weights, const Tile& v) {
  output.settle(), weights.settle();
  wgmma_begin();
  multiply(output, weights, v, true);
  wgmma_commit();
}

// Waits until no more than `Pending` later groups still run.
template <int Pending, int N>
SPEEDTRAP_DEVICE void wait_for(Accumulator<N>& result) {
  wgmma_wait<Pending>();
  result.settle();
}

}  // namespace speedtrap::flash
