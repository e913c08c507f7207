#pragma once

#include "speedtrap/core.h"

namespace speedtrap {
inline namespace v1 {

// out = table[ids] @ weight, for contiguous int64 ids of any shape. An id that is not a row of the
// table is an Error on the CPU, and a device-side assertion on a GPU.
SPEEDTRAP_API void embed_matmul(const Tensor& ids, const Tensor& table, const Tensor& weight,
                                const Tensor& out, const Options& options = {});

}  // namespace v1
}  // namespace speedtrap
