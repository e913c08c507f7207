// The shape rule of add_layer_norm (see library/shapes.py), and its native kernels' arguments.
#pragma once

#include "ops/norms/args.h"

namespace speedtrap {

inline constexpr char kAddLayerNormShapes[] =
    "x[..., n], residual[..., n], weight[n], bias[n] -> out[..., n], sum[..., n]";

using AddLayerNormArgs = NormArgs;

}  // namespace speedtrap
