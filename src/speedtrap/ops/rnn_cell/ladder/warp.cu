// Step 2: a warp an output. Its lanes read neighbouring elements, so loads are coalesced, and
// shuffles add up their sums. x and hidden are read where they lie, so the copy is gone.
#include "native/cuda/reduce.cuh"
#include "ops/rnn_cell/ladder/launch.cuh"

using namespace speedtrap::rnn;

template <class T>
__global__ void warp_an_output(const Layer<T> layer) {
  const int64_t at = thread_number() / 32, row = at / layer.units;
  if (row >= layer.batch) return;
  const int unit = at % layer.units;
  const T* const weights = layer.weights(unit);
  float sum = 0;
  for (int k = lane_index(); k < layer.depth; k += 32)
    sum += float(*layer.input(row, k)) * float(weights[k]);
  sum = sum_lanes(sum);
  if (lane_index() == 0) layer.write(row, unit, sum + layer.bias_of(unit));
}

template <class T>
int run(const Layer<T>& layer, void* stream) {
  return launch_threads<warp_an_output<T>>(32 * layer.outputs(), stream, layer);
}

SPEEDTRAP_KERNEL(const speedtrap::RnnCellArgs* args) {
  return with_layers(*args, [&](auto first, auto second) {
    return run_each(first, second, [&](auto layer) { return run(layer, args->stream); });
  });
}
