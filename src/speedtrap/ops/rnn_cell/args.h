// The shape rule of rnn_cell (see library/shapes.py), and the arguments of its native kernels.
#pragma once

#include "native/abi.h"

namespace speedtrap {

inline constexpr char kRnnCellShapes[] =
    "x[..., i], hidden[..., h], i2h_weight[h, i+h], i2h_bias[h], h2o_weight[o, h], h2o_bias[o]"
    " -> output[..., o], new_hidden[..., h]";

// new_hidden = tanh([x, hidden] @ i2h_weight^T + i2h_bias), rounded to the dtype;
// output = new_hidden @ h2o_weight^T + h2o_bias.
// The elements of a row are adjacent, and the results are contiguous and overlap no input. The
// batch is not zero; any other size may be.
struct RnnCellArgs {
  const void* x;           // batch x input_size
  const void* hidden;      // batch x hidden_size
  const void* i2h_weight;  // hidden_size x (input_size + hidden_size)
  const void* i2h_bias;    // hidden_size, or null
  const void* h2o_weight;  // output_size x hidden_size
  const void* h2o_bias;    // output_size, or null
  void *output, *new_hidden;
  void* stream;  // The cudaStream_t that a GPU kernel must launch on.
  int64_t batch, input_size, hidden_size, output_size;
  int64_t x_stride, hidden_stride, i2h_stride, h2o_stride;  // Elements from one row to the next.
  int32_t dtype;    // A DType: that of every tensor.
  int32_t threads;  // How many threads a CPU kernel may use.
  void* workspace;  // Only for the steps of the ladder that say they need one.
};

}  // namespace speedtrap
