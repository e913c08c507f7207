#pragma once

#include "speedtrap/core.h"

namespace speedtrap {
inline namespace v1 {

// Multiplies the rows of x from ends[g - 1], or 0, up to ends[g] by weights[g], for each g. Rows after
// the last group give zeros. x is (m, k), weights (groups, k, n), and ends int32 on the same device.
// A GPU takes fp16 and bf16, and up to 1,024 groups. Its kernel stops at ends that fall or pass m.
SPEEDTRAP_API void grouped_matmul(const Tensor& x, const Tensor& weights, const Tensor& ends,
                                  const Tensor& out, const Options& options = {});

}  // namespace v1
}  // namespace speedtrap
