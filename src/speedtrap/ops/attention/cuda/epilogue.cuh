// Writes a warp's 16 rows of a result, scaled and rounded.
#pragma once

#include "native/cuda/store.cuh"
#include "ops/attention/cuda/softmax.cuh"

namespace speedtrap::flash {

template <class T>
struct RowsOut {
  T* first;  // Row 0 of the warp.
  int64_t row_stride;
  int rows, cols;  // How many exist.
};

template <class T, int N>
SPEEDTRAP_DEVICE uint32_t scaled_pair(const Accumulator<N>& x, int pair,
                                      const OnlineSoftmax::Factors& factors) {
  const float factor = factors.of_row[pair % 2];
  return pack_pair<T>(x.sums[2 * pair] * factor, x.sums[2 * pair + 1] * factor);
}

// Through shared memory, so that each store covers whole lines of 128 bytes.
template <class T, int N>
SPEEDTRAP_DEVICE void write_rows(const RowsOut<T>& out, const Accumulator<N>& x,
                                 const OnlineSoftmax::Factors& factors, Patch<T>& patch) {
  const int row = lane_index() / 8, col = lane_index() % 8 * 8;
  T* const to = out.first + row * out.row_stride + col;
#pragma unroll
  for (int first = 0; first < N; first += 64) {
    uint32_t pairs[16];
#pragma unroll
    for (int i = 0; i < 16; ++i) pairs[i] = scaled_pair<T>(x, first / 4 + i, factors);
    __syncwarp();
    patch.fill(pairs, 64);
    __syncwarp();
#pragma unroll
    for (int down = 0; down < 16; down += 4) {
      const uint4 eight = *reinterpret_cast<const uint4*>(&patch.at(row + down, col));
      if (row + down < out.rows && first + col < out.cols)
        *reinterpret_cast<uint4*>(to + down * out.row_stride + first) = eight;
    }
  }
}

// For a kernel with no shared memory to spare. Neighbouring lanes swap pairs, so that each store
// covers whole sectors of 32 bytes.
template <class T, int N>
SPEEDTRAP_DEVICE void write_rows(const RowsOut<T>& out, const Accumulator<N>& x,
                                 const OnlineSoftmax::Factors& factors) {
  const bool odd = lane_index() % 2;
  const int col = odd * 8 + (lane_index() & 2) * 2;
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    const int row = x.row(2 * half), room = row < out.rows ? out.cols - col : 0;
    T* const to = out.first + row * out.row_stride + col;
#pragma unroll
    for (int first = 0; first < N; first += 16) {
      const uint32_t left = scaled_pair<T>(x, first / 4 + half, factors);
      const uint32_t right = scaled_pair<T>(x, first / 4 + 2 + half, factors);
      const uint32_t other = __shfl_xor_sync(~0u, odd ? left : right, 1);
      if (first < room)
        *reinterpret_cast<uint2*>(to + first) = {odd ? other : left, odd ? right : other};
    }
  }
}

// A patch for each warp, if `Present`.
template <class T, int Warps, bool Present>
struct Staging {
  Patch<T> patches[Warps];

  template <int N>
  SPEEDTRAP_DEVICE void write(const RowsOut<T>& out, const Accumulator<N>& x,
                              const OnlineSoftmax::Factors& factors, int warp) {
    write_rows(out, x, factors, patches[warp]);
  }
};

template <class T, int Warps>
struct Staging<T, Warps, false> {
  template <int N>
  SPEEDTRAP_DEVICE void write(const RowsOut<T>& out, const Accumulator<N>& x,
                              const OnlineSoftmax::Factors& factors, int) {
    write_rows(out, x, factors);
  }
};

}  // namespace speedtrap::flash
