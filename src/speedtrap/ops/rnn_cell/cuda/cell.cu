// The cell at any size: fused if one wave of clusters covers it, else a launch for each layer with
// a block a tile. Weights are read once for each 8 rows, so a large batch is better off on the
// GEMM.
#include "ops/rnn_cell/cuda/fused.cuh"

namespace speedtrap::rnn {
namespace {

// Neighbouring blocks take the same weights, so all but one find them in L2.
template <bool Aligned, class T>
__global__ void __launch_bounds__(32 * kMostWarps, 1)
    one_layer(const Layer<T> layer, int row_tiles) {
  const int first_unit = blockIdx.x / row_tiles * kUnits;
  prefetch_tile(layer, first_unit);
  wait_for_earlier_kernels();
  admit_next_kernel();
  compute_tile<Aligned>(layer, int64_t{blockIdx.x % row_tiles} * kRows, first_unit);
}

template <class T>
int run_layer(const Layer<T>& layer, void* stream) {
  const int64_t row_tiles = ceil_div(layer.batch, kRows);
  const int64_t tiles = row_tiles * ceil_div(layer.units, kUnits);
  if (tiles > INT32_MAX) return kUnsupported;
  const int warps = kMostWarps / std::min<int64_t>(ceil_div(tiles, multiprocessors()), 5);
  const Launch how{unsigned(tiles), unsigned(threads_for(layer, warps)), stream, 0, 1, true};
  return is_aligned(layer) ? launch<one_layer<true, T>>(how, layer, int(row_tiles))
                           : launch<one_layer<false, T>>(how, layer, int(row_tiles));
}

template <class T>
int run_cell(const Layer<T>& first, const Layer<T>& second, void* stream) {
  const int blocks = cluster_blocks(first, second);
  const bool tile_a_block = std::max(first.units, second.units) <= blocks * kUnits;
  if (tile_a_block && ceil_div(first.batch, kRows) * blocks <= multiprocessors() / 2)
    return run_fused(first, second, stream);
  return run_each(first, second, [&](const Layer<T>& layer) { return run_layer(layer, stream); });
}

}  // namespace
}  // namespace speedtrap::rnn

SPEEDTRAP_KERNEL(const speedtrap::RnnCellArgs* args) {
  using namespace speedtrap::rnn;
  return with_layers(
      *args, [&](auto first, auto second) { return run_cell(first, second, args->stream); });
}
