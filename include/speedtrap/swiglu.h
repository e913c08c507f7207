#pragma once

#include "speedtrap/core.h"

namespace speedtrap {
inline namespace v1 {

// out = silu(x @ gate.T) * (x @ up.T). x is (..., k), and weight (2n, k): gate rows, then up rows.
SPEEDTRAP_API void swiglu(const Tensor& x, const Tensor& weight, const Tensor& out,
                          const Options& options = {});

}  // namespace v1
}  // namespace speedtrap
