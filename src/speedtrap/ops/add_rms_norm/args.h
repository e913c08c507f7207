// The shape rule of add_rms_norm (see library/shapes.py), and its native kernels' arguments.
#pragma once

#include "ops/norms/args.h"

namespace speedtrap {

inline constexpr char kAddRmsNormShapes[] =
    "x[..., n], residual[..., n], weight[n] -> out[..., n], sum[..., n]";

using AddRmsNormArgs = NormArgs;

}  // namespace speedtrap
