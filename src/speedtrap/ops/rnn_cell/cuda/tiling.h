// How cell.cu and large_fp32.cu divide a layer, which their host code must know too.
#pragma once

#include "ops/rnn_cell/cuda/layer.h"

namespace speedtrap::rnn {

// A tile of mma_tile.cuh, and the warps that share its depth.
constexpr int kUnits = 16, kRows = 8, kOutputs = kUnits * kRows;
constexpr int kLeastWarps = kOutputs / 32, kMostWarps = 20;
constexpr int kMostBlocks = 8;  // In a cluster of cell.cu.

// A tile of large_fp32.cu, in units and in rows, and the shared memory that its stages take.
constexpr int kEdge = 128, kLargeSharedBytes = 128 * 1024;

template <class T>
SPEEDTRAP_HOST_DEVICE bool is_aligned(const Layer<T>& layer) {
  const int64_t sizes = layer.left_stride | layer.right_stride | layer.weight_stride;
  return aligned16(layer.left, layer.right, layer.weight) &&
         (sizes | layer.left_depth | layer.depth) % kVectorSize<T> == 0;
}

// A step is the four vectors of a row that a warp loads at once.
template <class T>
SPEEDTRAP_HOST_DEVICE int steps_of(const Layer<T>& layer) {
  return ceil_div(layer.depth, 4 * kVectorSize<T>);
}

// Lets some blocks of a launch wait for others: see counter.cuh. The blocks that wait must be few
// enough to leave room on the GPU for those that signal.
constexpr int kCounters = 1024;
struct Counter {
  int index = -1;  // None: nothing signals, and nothing waits.
  uint32_t signals = 0, waiters = 0;
};

// The parameter of cell.cu.
template <class T>
struct Work {
  Layer<T> layers[2];
  uint32_t first_tiles, row_tiles;  // Tiles beyond the first layer's are the second's.
  int blocks;
  Counter counter;
};

}  // namespace speedtrap::rnn
