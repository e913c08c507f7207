// The cell at any size. One cluster cannot draw more than about an eighth of L2's bandwidth, so
// each tile gets a cluster of its own, whose blocks share its depth. A small cell is still one
// launch: the second layer's blocks wait for the first's at a counter.
// Weights are read once for each 8 rows, so a large batch is better off on the GEMM.
#include "native/cuda/dependent_launch.cuh"
#include "native/cuda/reduce.cuh"
#include "ops/rnn_cell/cuda/counter.cuh"
#include "ops/rnn_cell/cuda/mma_tile.cuh"

namespace speedtrap::rnn {

using T = DTYPE;

// Neighbouring tiles take the same weights, so all but one find them in L2.
template <bool Aligned>
SPEEDTRAP_DEVICE void compute_tile(const Work<T>& work) {
  __shared__ ClusterSum<kMostBlocks, kOutputs> cluster;
  cluster.open(work.blocks);
  const int rank = blockIdx.x % work.blocks;
  const bool second = blockIdx.x / work.blocks >= work.first_tiles;
  const Layer<T>& layer = work.layers[second];
  const uint32_t tile = blockIdx.x / work.blocks - (second ? work.first_tiles : 0);
  const int64_t first_row = int64_t{tile % work.row_tiles} * kRows;
  const int first_unit = tile / work.row_tiles * kUnits;

  prefetch_tile(layer, first_unit, rank * blockDim.x + threadIdx.x);
  wait_for_earlier_kernels();
  admit_next_kernel();
  const OwnOutput<T> own(layer, first_row, first_unit);
  if (second) await_counter(work.counter);
  const float part = sum_tile<Aligned>(layer, first_row, first_unit, rank, work.blocks);
  const float sum = cluster.total(part, work.blocks);
  if (rank) return;
  own.write(layer, sum);
  if (!second) signal_counter(work.counter);
}

extern "C" __global__ void __launch_bounds__(32 * kMostWarps, 1)
    speedtrap_rnn_cell_aligned(const __grid_constant__ Work<T> work) {
  compute_tile<true>(work);
}

extern "C" __global__ void __launch_bounds__(32 * kMostWarps, 1)
    speedtrap_rnn_cell_ragged(const __grid_constant__ Work<T> work) {
  compute_tile<false>(work);
}

}  // namespace speedtrap::rnn
