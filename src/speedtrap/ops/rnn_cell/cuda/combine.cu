// new_hidden = tanh(the product over x + the product over hidden + bias), after two GEMMs.
// The workspace holds the two products: 2 x batch x hidden_size floats.
#include "ops/rnn_cell/cuda/layer.cuh"

using namespace speedtrap::rnn;

template <class T>
__global__ void combine(const Layer<T> layer, const float* products) {
  const int64_t at = thread_number(), count = layer.outputs();
  if (at >= count) return;
  const uint32_t row = uint32_t(at) / layer.units, unit = uint32_t(at) % layer.units;
  layer.write(row, unit, products[at] + products[count + at] + layer.bias_of(unit));
}

template <class T>
int run(const Layer<T>& layer, const float* products, void* stream) {
  if (layer.outputs() > INT32_MAX) return speedtrap::kUnsupported;
  return launch_threads<combine<T>>(layer.outputs(), stream, layer, products);
}

SPEEDTRAP_KERNEL(const speedtrap::RnnCellArgs* args) {
  return with_layers(*args, [&](auto first, auto) {
    return run(first, static_cast<const float*>(args->workspace), args->stream);
  });
}
