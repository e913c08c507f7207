// Step 1, as the formula reads: concatenate, then multiply with one thread an output.
// Neighbouring threads walk different rows of the weight, so no load is coalesced.
// The workspace holds batch x (input_size + hidden_size) elements.
#include "ops/rnn_cell/ladder/launch.cuh"

using namespace speedtrap::rnn;

template <class T>
__global__ void concatenate(const Layer<T> layer, T* joined) {
  const int64_t at = thread_number();
  if (at < layer.batch * layer.depth) joined[at] = *layer.input(at / layer.depth, at % layer.depth);
}

template <class T>
__global__ void thread_an_output(const Layer<T> layer) {
  const int64_t at = thread_number(), row = at / layer.units;
  if (row >= layer.batch) return;
  const int unit = at % layer.units;
  const T *x = layer.left + row * layer.left_stride, *weights = layer.weights(unit);
  float sum = 0;
  for (int k = 0; k < layer.depth; ++k) sum += float(x[k]) * float(weights[k]);
  layer.write(row, unit, sum + layer.bias_of(unit));
}

template <class T>
int run(Layer<T> first, const Layer<T>& second, T* joined, void* stream) {
  if (first.depth)
    SPEEDTRAP_TRY(launch_threads<concatenate<T>>(first.batch * first.depth, stream, first, joined));
  first.left = joined, first.left_stride = first.left_depth = first.depth;
  return run_each(first, second, [&](const Layer<T>& layer) {
    return launch_threads<thread_an_output<T>>(layer.outputs(), stream, layer);
  });
}

SPEEDTRAP_KERNEL(const speedtrap::RnnCellArgs* args) {
  return with_layers(*args, [&](auto first, auto second) {
    return run(first, second, static_cast<decltype(first.out)>(args->workspace), args->stream);
  });
}
