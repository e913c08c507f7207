// Attention's two products for a warp's 16 queries, by ordinary multiply-adds.
#pragma once

#include "ops/attention/ladder/work.cuh"

namespace speedtrap::flash {

using Tile = RowTile<T, 64, kSize>;

struct alignas(16) Eight {
  T values[8];
};

// q @ k^T
SPEEDTRAP_DEVICE Accumulator<64> fma_scores(Tile& q, Tile& k) {
  Accumulator<64> scores{};
  const int first = 16 * warp_index();
#pragma unroll 1
  for (int col = 0; col < kSize; col += 8)
#pragma unroll
    for (int i = 0; i < 32; ++i) {
      const Eight query = *reinterpret_cast<Eight*>(q.at(first + scores.row(i), col));
      const Eight key = *reinterpret_cast<Eight*>(k.at(scores.col(i), col));
#pragma unroll
      for (int j = 0; j < 8; ++j) scores.sums[i] += float(query.values[j]) * float(key.values[j]);
    }
  return scores;
}

// output += weights @ v. The four lanes that share a row take turns to offer their weights.
SPEEDTRAP_DEVICE void fma_add_values(Accumulator<kSize>& output, const Accumulator<64>& weights,
                                     Tile& v) {
#pragma unroll 1
  for (int owner = 0; owner < 4; ++owner)
#pragma unroll
    for (int i = 0; i < 16; ++i) {
      const int key = i / 2 * 8 + 2 * owner + i % 2, held = i / 2 * 4 + i % 2;
      const float of_row[] = {__shfl_sync(~0u, weights.sums[held], owner, 4),
                              __shfl_sync(~0u, weights.sums[held + 2], owner, 4)};
#pragma unroll
      for (int j = 0; j < kSize / 2; ++j)
        output.sums[j] +=
            of_row[j / 2 % 2] * float(v.at(key, j / 4 * 8)[lane_index() % 4 * 2 + j % 2]);
    }
}

}  // namespace speedtrap::flash
