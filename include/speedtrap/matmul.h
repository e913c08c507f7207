#pragma once

#include "speedtrap/core.h"

namespace speedtrap {
inline namespace v1 {

// out = a @ b, for matrices or 3-D batches with any strides. A matrix, or a batch of one, is
// broadcast over the other operand's batch.
SPEEDTRAP_API void matmul(const Tensor& a, const Tensor& b, const Tensor& out,
                          const Options& options = {});

}  // namespace v1
}  // namespace speedtrap
