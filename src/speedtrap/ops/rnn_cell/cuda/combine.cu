// new_hidden = tanh(the product over x + the product over hidden + bias), after two GEMMs.
// The workspace holds the two products: 2 x batch x hidden_size floats.
#include "ops/rnn_cell/cuda/layer.h"

namespace speedtrap::rnn {

extern "C" __global__ void speedtrap_rnn_combine(const Layer<DTYPE> layer, const float* products) {
  const int64_t at = int64_t{blockIdx.x} * kBlock + threadIdx.x, count = layer.outputs();
  if (at >= count) return;
  const uint32_t row = uint32_t(at) / layer.units, unit = uint32_t(at) % layer.units;
  layer.write(row, unit, products[at] + products[count + at] + layer.bias_of(unit));
}

}  // namespace speedtrap::rnn
