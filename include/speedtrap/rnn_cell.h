#pragma once

#include "speedtrap/core.h"

namespace speedtrap {
inline namespace v1 {

// new_hidden = tanh(linear(cat(x, hidden), i2h_weight, i2h_bias))
// output = linear(new_hidden, h2o_weight, h2o_bias)
SPEEDTRAP_API void rnn_cell(const Tensor& x, const Tensor& hidden, const Tensor& i2h_weight,
                            const Tensor& i2h_bias, const Tensor& h2o_weight,
                            const Tensor& h2o_bias, const Tensor& output, const Tensor& new_hidden,
                            const Options& options = {});

}  // namespace v1
}  // namespace speedtrap
