// Runs the Hopper attention kernels. Use it under `if constexpr (kWithCuda)`.
#pragma once

#include "ops/attention/args.h"

namespace speedtrap::api::gpu {

// For a valid call with at least one query.
void attend(const AttentionArgs& args);

}  // namespace speedtrap::api::gpu
