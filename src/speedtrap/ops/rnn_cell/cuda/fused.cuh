// The whole cell in one launch. A cluster takes 8 rows of the batch: its blocks share the first
// layer's units, meet at the cluster's barrier, and share the second's.
#pragma once

#include "native/cuda/cluster.cuh"
#include "ops/rnn_cell/cuda/mma_tile.cuh"

namespace speedtrap::rnn {

constexpr int kMostClusterBlocks = 16;

template <bool Aligned, class T>
SPEEDTRAP_DEVICE void share_layer(const Layer<T>& layer, int64_t first_row, int rank, int blocks) {
  for (int unit = rank * kUnits; unit < layer.units; unit += blocks * kUnits) {
    if (unit != rank * kUnits) __syncthreads();
    compute_tile<Aligned>(layer, first_row, unit);
  }
}

template <bool Aligned, class T>
__global__ void __launch_bounds__(32 * kMostWarps, 1)
    fused_cell(const Layer<T> first, const Layer<T> second, const int blocks) {
  const int rank = blockIdx.x % blocks;
  const int64_t first_row = int64_t{blockIdx.x / blocks} * kRows;
  prefetch_tile(first, rank * kUnits);
  prefetch_tile(second, rank * kUnits);
  wait_for_earlier_kernels();
  admit_next_kernel();
  share_layer<Aligned>(first, first_row, rank, blocks);
  sync_cluster();
  share_layer<Aligned>(second, first_row, rank, blocks);
}

template <class T>
int cluster_blocks(const Layer<T>& first, const Layer<T>& second) {
  int blocks = 1;
  while (blocks < kMostClusterBlocks && blocks * kUnits < std::max(first.units, second.units))
    blocks *= 2;
  return blocks;
}

template <class T>
int run_fused(const Layer<T>& first, const Layer<T>& second, void* stream) {
  const int blocks = cluster_blocks(first, second);
  const int64_t grid = ceil_div(first.batch, kRows) * blocks;
  if (grid > INT32_MAX) return kUnsupported;
  const bool aligned = is_aligned(first) && is_aligned(second);
  const Launch how{unsigned(grid), unsigned(threads_for(first)), stream, 0, blocks, true};
  return aligned ? launch<fused_cell<true, T>>(how, first, second, blocks)
                 : launch<fused_cell<false, T>>(how, first, second, blocks);
}

}  // namespace speedtrap::rnn
