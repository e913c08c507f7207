// Hides the scores of the keys that a query does not see.
#pragma once

#include <cmath>

#include "native/cuda/wgmma.cuh"

namespace speedtrap::flash {

using namespace cuda;

// Sets this thread's scores to -inf, from column `end(row)` on. `row` is 0 for its upper row and 1
// for the one eight below.
template <int N, class End>
SPEEDTRAP_DEVICE void hide_from(Accumulator<N>& scores, End end) {
  const int ends[] = {end(0) - scores.col(0), end(1) - scores.col(0)};
#pragma unroll
  for (int i = 0; i < N / 2; ++i)
    if (i / 4 * 8 + i % 2 >= ends[i / 2 % 2]) scores.sums[i] = -INFINITY;
}

// The same, before column `begin(row)`.
template <int N, class Begin>
SPEEDTRAP_DEVICE void hide_before(Accumulator<N>& scores, Begin begin) {
  const int begins[] = {begin(0) - scores.col(0), begin(1) - scores.col(0)};
#pragma unroll
  for (int i = 0; i < N / 2; ++i)
    if (i / 4 * 8 + i % 2 < begins[i / 2 % 2]) scores.sums[i] = -INFINITY;
}

// Row r of a matrix of scores sees the columns from r + low to r + high - 1, and below `cols`.
struct Band {
  int low, high, cols;

  SPEEDTRAP_DEVICE Band from_row(int row) const { return {low + row, high + row, cols}; }

  // For a warp's 16 rows, and the columns from `first` on. Only a block on an edge costs anything.
  template <int N>
  SPEEDTRAP_DEVICE void apply(Accumulator<N>& scores, int first) const {
    const auto shift = [&](int row) { return scores.row(2 * row) - first; };
    if (first + N > min(high, cols))
      hide_from(scores, [&](int row) { return min(high + shift(row), cols - first); });
    if (first < low + 15) hide_before(scores, [&](int row) { return low + shift(row); });
  }
};

}  // namespace speedtrap::flash
