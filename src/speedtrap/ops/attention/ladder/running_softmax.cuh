// The online softmax: a row's weights, from scores that arrive block by block.
#pragma once

#include "native/cuda/reduce.cuh"
#include "ops/attention/ladder/work.cuh"

namespace speedtrap::flash {

// --8<-- [start:rung]
// For the two rows that a thread shares with three other lanes.
struct RunningSoftmax {
  float scale;  // Of the scores, times log2(e): the hardware computes powers of 2.
  float largest[2] = {-INFINITY, -INFINITY}, sum[2] = {0, 0};

  // Replaces scores by weights that are relative to the largest score so far. What was summed under
  // the earlier maximum must be multiplied by the factors returned.
  template <int N>
  SPEEDTRAP_DEVICE Factors add(Accumulator<N>& scores) {
    float raised[] = {largest[0], largest[1]}, offset[2];
    Factors factors;
#pragma unroll
    for (int i = 0; i < N / 2; ++i) raised[i / 2 % 2] = fmaxf(raised[i / 2 % 2], scores.sums[i]);
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      raised[row] = max_lanes(raised[row], 4);
      offset[row] = raised[row] == -INFINITY ? 0 : raised[row] * scale;  // No key so far.
      factors.of_row[row] = fast_exp2(largest[row] * scale - offset[row]);
      largest[row] = raised[row], sum[row] *= factors.of_row[row];
    }
#pragma unroll
    for (int i = 0; i < N / 2; ++i) {
      scores.sums[i] = fast_exp2(scores.sums[i] * scale - offset[i / 2 % 2]);
      sum[i / 2 % 2] += scores.sums[i];
    }
    return factors;
  }

  // What normalises each row. One with no key stays zero.
  SPEEDTRAP_DEVICE Factors finish() const {
    const float totals[] = {sum_lanes(sum[0], 4), sum_lanes(sum[1], 4)};
    return {{totals[0] ? __fdividef(1, totals[0]) : 0, totals[1] ? __fdividef(1, totals[1]) : 0}};
  }
};
// --8<-- [end:rung]

}  // namespace speedtrap::flash
