// 16 units x 8 rows of a layer on tensor cores, straight from global memory. The warps of a block
// share the depth. A sum does not care about the order of its terms, so each lane's sixteen bytes
// serve as its fragments just as they lie: nothing is staged or shuffled.
#pragma once

#include <algorithm>

#include "native/cuda/warp.cuh"
#include "ops/rnn_cell/cuda/mma.cuh"
#include "ops/rnn_cell/cuda/tiling.h"

namespace speedtrap::rnn {

constexpr int kStepsInFlight = 4;

// Asks L2 for the start of a tile's weights. It reads no value, so it may precede their writer.
// `thread` counts over all that share the tile.
template <class T>
SPEEDTRAP_DEVICE void prefetch_tile(const Layer<T>& layer, int first_unit, int thread) {
  const int unit = first_unit + thread % kUnits, k = thread / kUnits * (128 / sizeof(T));
  if (unit >= layer.units || k >= layer.depth) return;
  asm volatile("prefetch.global.L2 [%0];" ::"l"(layer.weights(unit) + k));
  if (k == 0 && layer.bias) asm volatile("prefetch.global.L2 [%0];" ::"l"(layer.bias + unit));
}

// The output of a tile that this thread stands for, if any. Making it starts the load of its bias.
template <class T>
struct OwnOutput {
  int64_t row;
  int unit;
  bool exists;
  T bias;

  SPEEDTRAP_DEVICE OwnOutput(const Layer<T>& layer, int64_t first_row, int first_unit)
      : row(first_row + threadIdx.x / kUnits),
        unit(first_unit + threadIdx.x % kUnits),
        exists(threadIdx.x < kOutputs && row < layer.batch && unit < layer.units),
        bias(exists && layer.bias ? layer.bias[unit] : T{}) {}

  SPEEDTRAP_DEVICE void write(const Layer<T>& layer, float sum) const {
    if (exists) layer.write(row, unit, sum + float(bias));
  }
};

// The part of this thread's own output that falls to block `rank` of the `blocks` that share the
// depth. By a whole block, which may call it again only after a barrier.
template <bool Aligned, class T>
SPEEDTRAP_DEVICE float sum_tile(const Layer<T>& layer, int64_t first_row, int first_unit,
                                int rank = 0, int blocks = 1) {
  using V = Vector<T>;
  constexpr int kPitch = kUnits + 4;  // Spreads a warp's sums over all banks.
  constexpr int kInFlight = Aligned ? kStepsInFlight : 1;
  __shared__ float parts[kMostWarps][kRows][kPitch];
  const int warp = threadIdx.x / 32, warps = blockDim.x / 32;
  const int line = lane_index() / 4, quarter = lane_index() % 4;

  // Lines beyond the edge repeat the last one, and are not written.
  const int64_t row = min(first_row + line, layer.batch - 1);
  const T* const top = layer.weights(min(first_unit + line, layer.units - 1));
  const T* const bottom = layer.weights(min(first_unit + line + 8, layer.units - 1));
  const auto load = [&](int k, auto address) {
    if constexpr (!Aligned)
      return V::gather([&](int i) { return k + i < layer.depth ? *address(k + i) : T{}; });
    V v = {};
    if (k < layer.depth) v = V::load(address(k));
    return v;
  };

  const int step = 4 * V::kSize, pace = blocks * warps * step;
  float totals[4] = {};
  for (int start = (rank * warps + warp) * step; start < layer.depth;
       start += kInFlight * pace) {
    V tops[kInFlight], bottoms[kInFlight], inputs[kInFlight];
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      const int k = start + i * pace + quarter * V::kSize;
      tops[i] = load(k, [&](int at) { return top + at; });
      bottoms[i] = load(k, [&](int at) { return bottom + at; });
      inputs[i] = load(k, [&](int at) { return layer.input(row, at); });
    }
    float sums[4] = {}, small[3][4] = {};
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      if (i && start + i * pace >= layer.depth) break;
      multiply(sums, tops[i], bottoms[i], inputs[i]);
      if constexpr (std::is_same_v<T, fp32>) {
        const V top_rest = remainder_of(tops[i]), bottom_rest = remainder_of(bottoms[i]);
        const V input_rest = remainder_of(inputs[i]);
        multiply(small[0], tops[i], bottoms[i], input_rest);
        multiply(small[1], top_rest, bottom_rest, inputs[i]);
        multiply(small[2], top_rest, bottom_rest, input_rest);
      }
    }
    // Tensor cores truncate as they add, so long sums are kept outside them. The remainder of an
    // infinity is NaN, and must not reach the result.
#pragma unroll
    for (int i = 0; i < 4; ++i)
      totals[i] += sums[i] + (isfinite(sums[i]) ? small[0][i] + small[1][i] + small[2][i] : 0);
  }

#pragma unroll
  for (int i = 0; i < 4; ++i) parts[warp][2 * quarter + i % 2][line + i / 2 * 8] = totals[i];
  __syncthreads();
  if (threadIdx.x >= kOutputs) return 0;
  float sum = 0;
#pragma unroll
  for (int i = 0; i < kMostWarps; ++i)
    if (i < warps) sum += parts[i][threadIdx.x / kUnits][threadIdx.x % kUnits];
  return sum;
}

}  // namespace speedtrap::rnn
