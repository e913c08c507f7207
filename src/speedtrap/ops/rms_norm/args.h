// The shape rule of rms_norm (see library/shapes.py), and the arguments of its native kernels.
#pragma once

#include "ops/rowwise/args.h"

namespace speedtrap {

inline constexpr char kRmsNormShapes[] = "x[..., n], weight[n] -> out[..., n]";

// Each row of out = x / sqrt(mean(x * x) + eps) * weight.
struct RmsNormArgs {
  RowArgs rows;
  const void* weight;  // `cols` adjacent elements, or null.
  double eps;
};

}  // namespace speedtrap
