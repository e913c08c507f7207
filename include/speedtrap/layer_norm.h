#pragma once

#include <optional>

#include "speedtrap/core.h"

namespace speedtrap {
inline namespace v1 {

// out = (x - mean(x)) / sqrt(variance(x) + eps) * weight + bias, along the last dimension.
SPEEDTRAP_API void layer_norm(const Tensor& x, const std::optional<Tensor>& weight,
                              const std::optional<Tensor>& bias, const Tensor& out,
                              float eps = 1e-5f, const Options& options = {});

// sum = x + residual, and out is the norm of that.
SPEEDTRAP_API void add_layer_norm(const Tensor& x, const Tensor& residual,
                                  const std::optional<Tensor>& weight,
                                  const std::optional<Tensor>& bias, const Tensor& out,
                                  const Tensor& sum, float eps = 1e-5f,
                                  const Options& options = {});

}  // namespace v1
}  // namespace speedtrap
