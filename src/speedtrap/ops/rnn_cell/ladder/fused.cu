// Step 5: fused. On a small cell the launches cost more than the sums, so both layers go into one
// kernel, and the sums to tensor cores. A cluster takes 8 rows of the batch: its blocks share the
// first layer's units, meet at the cluster's barrier, and share the second's.
#include "native/cuda/cluster.cuh"
#include "native/cuda/launch.cuh"
#include "ops/rnn_cell/cuda/mma_tile.cuh"

using namespace speedtrap;
using namespace speedtrap::rnn;

constexpr int kLargestCluster = 16;

template <bool Aligned, class T>
SPEEDTRAP_DEVICE void share_layer(const Layer<T>& layer, int64_t first_row, int rank, int blocks) {
  for (int unit = rank * kUnits; unit < layer.units; unit += blocks * kUnits) {
    if (unit != rank * kUnits) __syncthreads();
    const OwnOutput<T> own(layer, first_row, unit);
    own.write(layer, sum_tile<Aligned>(layer, first_row, unit));
  }
}

template <bool Aligned, class T>
__global__ void __launch_bounds__(32 * kMostWarps, 1)
    fused_cell(const Layer<T> first, const Layer<T> second, const int blocks) {
  const int rank = blockIdx.x % blocks;
  const int64_t first_row = int64_t{blockIdx.x / blocks} * kRows;
  prefetch_tile(first, rank * kUnits, threadIdx.x);
  prefetch_tile(second, rank * kUnits, threadIdx.x);
  wait_for_earlier_kernels();
  admit_next_kernel();
  share_layer<Aligned>(first, first_row, rank, blocks);
  sync_cluster();
  share_layer<Aligned>(second, first_row, rank, blocks);
}

template <class T>
int run(const Layer<T>& first, const Layer<T>& second, void* stream) {
  int blocks = 1;
  while (blocks < kLargestCluster && blocks * kUnits < std::max(first.units, second.units)) blocks *= 2;
  const int64_t grid = ceil_div(first.batch, kRows) * blocks;
  if (grid > INT32_MAX) return kUnsupported;
  const int warps = std::clamp(ceil_div(steps_of(first), kStepsInFlight), kLeastWarps, kMostWarps);
  const Launch how{unsigned(grid), 32u * warps, stream, 0, blocks, true};
  return is_aligned(first) && is_aligned(second)
             ? launch<fused_cell<true, T>>(how, first, second, blocks)
             : launch<fused_cell<false, T>>(how, first, second, blocks);
}

SPEEDTRAP_KERNEL(const RnnCellArgs* args) {
  return with_layers(*args,
                     [&](auto first, auto second) { return run(first, second, args->stream); });
}
