#pragma once

#include "speedtrap/core.h"

namespace speedtrap {
inline namespace v1 {

// q and k are (batch, heads, length, size). With a and b the halves of a row x, it becomes
// x * cos + (-b, a) * sin. cos and sin are (length, size), or (batch or 1, length, size).
SPEEDTRAP_API void rope(const Tensor& q, const Tensor& k, const Tensor& cos, const Tensor& sin,
                        const Tensor& q_out, const Tensor& k_out, const Options& options = {});

}  // namespace v1
}  // namespace speedtrap
