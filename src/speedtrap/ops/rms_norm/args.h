// The arguments of a native rms_norm kernel.
#pragma once

#include "ops/rowwise/args.h"

namespace speedtrap {

// Each row of out = x / sqrt(mean(x * x) + eps) * weight.
struct RmsNormArgs {
  RowArgs rows;
  const void* weight;  // `cols` adjacent elements, or null.
  double eps;
};

}  // namespace speedtrap
