// A block's tile of outputs, summed from slabs of both operands in shared memory.
#pragma once

#include "native/cuda/reduce.cuh"
#include "ops/rnn_cell/ladder/launch.cuh"

namespace speedtrap::rnn {

// Each warp takes one unit and all the rows, so a weight is loaded once for eight rows and an
// input once for eight units.
constexpr int kTileRows = 8, kTileUnits = kBlock / 32, kSlab = kBlock;

template <class T>
__host__ __device__ int64_t tiles_of(const Layer<T>& layer) {
  return ceil_div(layer.batch, kTileRows) * ceil_div(layer.units, kTileUnits);
}

// Sums columns [begin, end), and calls `emit(row, unit, sum)` once for each output of the tile.
template <class T, class Emit>
SPEEDTRAP_DEVICE void sum_tile(const Layer<T>& layer, int tile, int begin, int end, Emit emit) {
  __shared__ float inputs[kTileRows][kSlab], weights[kTileUnits][kSlab];
  const int across = ceil_div(layer.units, kTileUnits), warp = threadIdx.x / 32;
  const int64_t top = int64_t{tile / across} * kTileRows;
  const int left = tile % across * kTileUnits;
  float sums[kTileRows] = {};
  for (int slab = begin; slab < end; slab += kSlab) {
    const int k = slab + threadIdx.x, inside = min(k, end - 1);
    float input[kTileRows], weight[kTileUnits];  // So that all the loads are in flight at once.
#pragma unroll
    for (int i = 0; i < kTileRows; ++i)
      input[i] = *layer.input(min(top + i, layer.batch - 1), inside);
#pragma unroll
    for (int i = 0; i < kTileUnits; ++i)
      weight[i] = layer.weights(min(left + i, layer.units - 1))[inside];
    __syncthreads();
#pragma unroll
    for (int i = 0; i < kTileRows; ++i) inputs[i][threadIdx.x] = k < end ? input[i] : 0;
#pragma unroll
    for (int i = 0; i < kTileUnits; ++i) weights[i][threadIdx.x] = k < end ? weight[i] : 0;
    __syncthreads();
    for (int j = lane_index(); j < kSlab; j += 32)
#pragma unroll
      for (int i = 0; i < kTileRows; ++i) sums[i] += inputs[i][j] * weights[warp][j];
  }
  float own = 0;
#pragma unroll
  for (int i = 0; i < kTileRows; ++i) {
    const float sum = sum_lanes(sums[i]);
    if (lane_index() == i) own = sum;
  }
  const int64_t row = top + lane_index();
  if (lane_index() < kTileRows && row < layer.batch && left + warp < layer.units)
    emit(row, left + warp, own);
}

template <class T>
__global__ void block_a_tile(const Layer<T> layer) {
  sum_tile(layer, blockIdx.x, 0, layer.depth, [&](int64_t row, int unit, float sum) {
    layer.write(row, unit, sum + layer.bias_of(unit));
  });
}

template <class T>
int run_tiles(const Layer<T>& layer, void* stream) {
  return launch_threads<block_a_tile<T>>(tiles_of(layer) * kBlock, stream, layer);
}

}  // namespace speedtrap::rnn
