// The cell at any size. One cluster cannot draw more than about an eighth of L2's bandwidth, so
// each tile gets a cluster of its own, whose blocks share its depth. A small cell is still one
// launch: the second layer's blocks wait for the first's at a counter.
// Weights are read once for each 8 rows, so a large batch is better off on the GEMM.
#include "native/cuda/reduce.cuh"
#include "ops/rnn_cell/cuda/mma_tile.cuh"
#include "ops/rnn_cell/cuda/relay.cuh"

namespace speedtrap::rnn {
namespace {

constexpr int kMostBlocks = 8;
constexpr int kResidentWarps = 16;  // On one multiprocessor, with room to spare.

struct Team {  // Those who share a tile.
  int blocks, warps;
};

template <class T>
struct Work {
  Layer<T> layers[2];
  uint32_t first_tiles, row_tiles;  // Tiles beyond the first layer's are the second's.
  int blocks;
  Relay relay;
};

// Neighbouring tiles take the same weights, so all but one find them in L2.
template <bool Aligned, class T>
__global__ void __launch_bounds__(32 * kMostWarps, 1) tiles(const __grid_constant__ Work<T> work) {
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
  if (second) work.relay.wait();
  const float part = sum_tile<Aligned>(layer, first_row, first_unit, rank, work.blocks);
  const float sum = cluster.total(part, work.blocks);
  if (rank) return;
  own.write(layer, sum);
  if (!second) work.relay.signal();
}

template <class T>
int64_t tiles_of(const Layer<T>& layer) {
  return ceil_div(layer.batch, kRows) * ceil_div(layer.units, kUnits);
}

// As many warps as give each a step or two, while `count` such teams fit on the card at once.
template <class T>
Team team_for(const Layer<T>& layer, int64_t count) {
  const int64_t useful = ceil_div(steps_of(layer), is_aligned(layer) ? 2 : 1);
  const int warps = std::min(useful, kResidentWarps * multiprocessors() / count);
  int blocks = 1;
  while (blocks < kMostBlocks && 2 * blocks * kLeastWarps <= warps) blocks *= 2;
  return {blocks, std::clamp(warps / blocks, kLeastWarps, kMostWarps)};
}

template <class T>
int run_tiles(const Layer<T>& first, const Layer<T>& second, Team team, Relay relay, void* stream) {
  const int64_t first_tiles = tiles_of(first), row_tiles = ceil_div(first.batch, kRows);
  const int64_t grid = first_tiles * team.blocks + relay.waiters;
  if (grid > INT32_MAX) return kUnsupported;
  const Work<T> work{
      {first, second}, uint32_t(first_tiles), uint32_t(row_tiles), team.blocks, relay};
  const Launch how{unsigned(grid), 32u * team.warps, stream, 0, team.blocks, true};
  return is_aligned(first) && is_aligned(second) ? launch<tiles<true, T>>(how, work)
                                                 : launch<tiles<false, T>>(how, work);
}

// With no counter it takes two launches, which give the same bits.
template <class T>
int run_small(const Layer<T>& first, const Layer<T>& second, Team team, int counter, void* stream) {
  if (counter < 0) {
    SPEEDTRAP_TRY(run_tiles(first, second, team, {}, stream));
    return run_tiles(second, first, team, {}, stream);
  }
  const Relay relay{counter, uint32_t(tiles_of(first)), uint32_t(tiles_of(second) * team.blocks)};
  return run_tiles(first, second, team, relay, stream);
}

template <class T>
int run_cell(const Layer<T>& first, const Layer<T>& second, void* stream) {
  const int64_t count = tiles_of(first) + tiles_of(second);
  if (first.units && second.units && count <= multiprocessors())
    return run_small(first, second, team_for(first, count), relay_counter_of(stream), stream);
  return run_each(first, second, [&](const Layer<T>& layer) {
    return run_tiles(layer, layer, team_for(layer, tiles_of(layer)), {}, stream);
  });
}

}  // namespace
}  // namespace speedtrap::rnn

SPEEDTRAP_KERNEL(const speedtrap::RnnCellArgs* args) {
  using namespace speedtrap::rnn;
  return with_layers(
      *args, [&](auto first, auto second) { return run_cell(first, second, args->stream); });
}
