#pragma once

#include "speedtrap/core.h"

namespace speedtrap {
inline namespace v1 {

// The softmax of x along its last dimension.
SPEEDTRAP_API void softmax(const Tensor& x, const Tensor& out, const Options& options = {});

}  // namespace v1
}  // namespace speedtrap
