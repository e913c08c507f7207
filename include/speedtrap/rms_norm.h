#pragma once

#include <optional>

#include "speedtrap/core.h"

namespace speedtrap {
inline namespace v1 {

// out = x / sqrt(mean(x * x) + eps) * weight, along the last dimension.
SPEEDTRAP_API void rms_norm(const Tensor& x, const std::optional<Tensor>& weight, const Tensor& out,
                            float eps = 1e-6f, const Options& options = {});

// The same with 1 + weight.
SPEEDTRAP_API void gemma_rms_norm(const Tensor& x, const std::optional<Tensor>& weight,
                                  const Tensor& out, float eps = 1e-6f,
                                  const Options& options = {});

// sum = x + residual, and out is the norm of that.
SPEEDTRAP_API void add_rms_norm(const Tensor& x, const Tensor& residual,
                                const std::optional<Tensor>& weight, const Tensor& out,
                                const Tensor& sum, float eps = 1e-6f, const Options& options = {});
SPEEDTRAP_API void add_gemma_rms_norm(const Tensor& x, const Tensor& residual,
                                      const std::optional<Tensor>& weight, const Tensor& out,
                                      const Tensor& sum, float eps = 1e-6f,
                                      const Options& options = {});

}  // namespace v1
}  // namespace speedtrap
