#pragma once

#include <optional>

#include "speedtrap/core.h"

namespace speedtrap {
inline namespace v1 {

enum class Activate { none, relu, gelu, gelu_tanh, silu };

// out = activation(x @ weight.T + bias), rounded once. x is (..., k), weight (n, k) and bias (n).
SPEEDTRAP_API void linear(const Tensor& x, const Tensor& weight, const std::optional<Tensor>& bias,
                          const Tensor& out, Activate activation = Activate::none,
                          const Options& options = {});

}  // namespace v1
}  // namespace speedtrap
