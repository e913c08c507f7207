#pragma once

#include <optional>

#include "speedtrap/core.h"

namespace speedtrap {
inline namespace v1 {

// out = x / sqrt(mean(x * x) + eps) * weight, along the last dimension.
SPEEDTRAP_API void rms_norm(const Tensor& x, const std::optional<Tensor>& weight, const Tensor& out,
                            float eps = 1e-6f, const Options& options = {});

}  // namespace v1
}  // namespace speedtrap
