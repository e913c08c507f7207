// Step 4: atomics. Several blocks share the long sum of a first-layer tile and add their parts in
// global memory, which fills the card again. The order of those additions varies from run to run.
// The workspace holds batch x hidden_size floats, all zero.
#include <algorithm>

#include "ops/rnn_cell/ladder/shared_tile.cuh"

using namespace speedtrap;
using namespace speedtrap::rnn;

template <class T>
__global__ void add_parts(const Layer<T> layer, float* sums, int parts, int part_depth) {
  const int begin = blockIdx.x % parts * part_depth, end = min(begin + part_depth, layer.depth);
  sum_tile(layer, blockIdx.x / parts, begin, end, [&](int64_t row, int unit, float sum) {
    atomicAdd(&sums[row * layer.units + unit], sum);
  });
}

template <class T>
__global__ void activate(const Layer<T> layer, const float* sums) {
  const int64_t at = thread_number();
  const int unit = at % layer.units;
  if (at < layer.outputs()) layer.write(at / layer.units, unit, sums[at] + layer.bias_of(unit));
}

template <class T>
int run(const Layer<T>& first, const Layer<T>& second, float* sums, void* stream) {
  if (first.units) {
    const int64_t tiles = tiles_of(first), wanted = ceil_div(4 * multiprocessors(), tiles);
    const int part_depth = ceil_div(first.depth, wanted * kSlab) * kSlab;
    const int parts = ceil_div(first.depth, part_depth);
    SPEEDTRAP_TRY(launch_threads<add_parts<T>>(tiles * parts * kBlock, stream, first, sums, parts,
                                               part_depth));
    SPEEDTRAP_TRY(launch_threads<activate<T>>(first.outputs(), stream, first, sums));
  }
  return second.units ? run_tiles(second, stream) : kOk;
}

SPEEDTRAP_KERNEL(const RnnCellArgs* args) {
  return with_layers(*args, [&](auto first, auto second) {
    return run(first, second, static_cast<float*>(args->workspace), args->stream);
  });
}
