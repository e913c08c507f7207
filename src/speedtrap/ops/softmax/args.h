// The shape rule of softmax (see library/shapes.py), and the arguments of its native kernels.
#pragma once

#include "ops/rowwise/args.h"

namespace speedtrap {

inline constexpr char kSoftmaxShapes[] = "x[...] -> out[...]";

using SoftmaxArgs = RowArgs;  // Each row of out = exp(x) / sum(exp(x)).

}  // namespace speedtrap
