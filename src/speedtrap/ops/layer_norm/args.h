// The shape rule of layer_norm (see library/shapes.py), and its native kernels' arguments.
#pragma once

#include "ops/norms/args.h"

namespace speedtrap {

inline constexpr char kLayerNormShapes[] = "x[..., n], weight[n], bias[n] -> out[..., n]";

using LayerNormArgs = NormArgs;

}  // namespace speedtrap
