#pragma once

#include "speedtrap/core.h"

namespace speedtrap {
inline namespace v1 {

// out = a * b, with broadcasting.
SPEEDTRAP_API void mul(const Tensor& a, const Tensor& b, const Tensor& out,
                       const Options& options = {});

}  // namespace v1
}  // namespace speedtrap
