#pragma once

#include "speedtrap/core.h"

namespace speedtrap {
inline namespace v1 {

// The fp32 loss of each row of logits, for int64 labels; 0 where the label is `ignore_index`. Any
// other label that is no class throws on the CPU, and is a device-side assertion on a GPU.
SPEEDTRAP_API void cross_entropy(const Tensor& logits, const Tensor& labels, const Tensor& losses,
                                 int64_t ignore_index = -100, const Options& options = {});

}  // namespace v1
}  // namespace speedtrap
