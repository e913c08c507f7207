// Attention's two products for 16 queries, by one warp with mma.
#pragma once

#include "native/cuda/mma.cuh"
#include "ops/attention/cuda/row_tile.cuh"

namespace speedtrap::flash {

// `row(half)` points to the thread's upper row or to the one eight below, or is null.
template <class T, int Cols, class Row>
SPEEDTRAP_DEVICE void read_queries(Fragment<T, Cols>& to, int size, Row row) {
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    const T* const from = row(half);
#pragma unroll
    for (int col = 0; col < Cols; col += 8)
      to.pairs[col / 4 + half] =
          from && col < size ? *reinterpret_cast<const uint32_t*>(from + col + lane_index() % 4 * 2)
                             : 0;
  }
}

// q @ k^T
template <class T, int Keys, int Cols>
SPEEDTRAP_DEVICE Accumulator<Keys> warp_scores(const Fragment<T, Cols>& q,
                                               RowTile<T, Keys, Cols>& k) {
  Accumulator<Keys> scores{};
  const int lane = lane_index();
#pragma unroll
  for (int col = 0; col < Cols; col += 16)
#pragma unroll
    for (int key = 0; key < Keys; key += 16) {
      uint32_t b[4];
      load_matrices(b, k.at(key + lane / 16 * 8 + lane % 8, col + (lane & 8)));
      mma_16x16<T>(scores.sums + key / 2, q.pairs + col / 4, b);
    }
  return scores;
}

// --8<-- [start:rung]
// output += weights @ v
template <class T, int Keys, int Cols>
SPEEDTRAP_DEVICE void add_values(Accumulator<Cols>& output, const Accumulator<Keys>& weights,
                                 RowTile<T, Keys, Cols>& v) {
  Fragment<T, Keys> rounded;
  rounded.round_from(weights);
  const int lane = lane_index();
#pragma unroll
  for (int key = 0; key < Keys; key += 16)
#pragma unroll
    for (int col = 0; col < Cols; col += 16) {
      uint32_t b[4];
      load_matrices_transposed(b, v.at(key + lane % 16, col + lane / 16 * 8));
      mma_16x16<T>(output.sums + col / 2, rounded.pairs + key / 4, b);
    }
}
// --8<-- [end:rung]

}  // namespace speedtrap::flash
