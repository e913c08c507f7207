// The shape rule of gemma_rms_norm (see library/shapes.py), and its native kernels' arguments.
#pragma once

#include "ops/norms/args.h"

namespace speedtrap {

inline constexpr char kGemmaRmsNormShapes[] = "x[..., n], weight[n] -> out[..., n]";

using GemmaRmsNormArgs = NormArgs;

}  // namespace speedtrap
