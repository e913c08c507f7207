// A warp's share of a tile, multiplied on the fp32 units.
#pragma once

#include "native/cuda/store.cuh"

namespace speedtrap::cuda {

// The warp's threads form a 4 x 8 grid. Each holds four adjacent columns of every fourth row, so
// that all its reads of shared memory are 16 bytes wide.
template <int Rows, int Cols>
struct FmaWarp {
  static_assert(Cols == 32);
  using Element = float;
  static constexpr int kRows = Rows, kCols = Cols;
  struct Scratch {};

  float sums[Rows / 4][4] = {};

  template <int Depth, class TileA, class TileB>
  SPEEDTRAP_DEVICE void multiply(const TileA& a, const TileB& b, int row, int col) {
    struct alignas(16) Four {
      float at[4];
    };
    row += lane_index() / 8, col += lane_index() % 8 * 4;
#pragma unroll
    for (int k = 0; k < Depth; k += 4) {
      Four of_b[4];
#pragma unroll
      for (int d = 0; d < 4; ++d) of_b[d] = reinterpret_cast<const Four&>(b.lines[k + d][col]);
#pragma unroll
      for (int i = 0; i < Rows / 4; ++i) {
        const Four of_a = reinterpret_cast<const Four&>(a.lines[row + 4 * i][k]);
#pragma unroll
        for (int n = 0; n < 16; ++n) sums[i][n % 4] += of_a.at[n / 4] * of_b[n / 4].at[n % 4];
      }
    }
  }

  SPEEDTRAP_DEVICE void store(const Output<float>& out, int row, int col, Scratch&) const {
    row += lane_index() / 8, col += lane_index() % 8 * 4;
#pragma unroll
    for (int n = 0; n < Rows; ++n) {
      const Box place{col + n % 4, row + n / 4 * 4};
      if (place.line < out.rows && place.x < out.cols) *out.at(place) = sums[n / 4][n % 4];
    }
  }
};

}  // namespace speedtrap::cuda
