// The shape rule of swiglu (see library/shapes.py), and the arguments of its native kernels.
#pragma once

#include "ops/matmul/args.h"

namespace speedtrap {

inline constexpr char kSwigluShapes[] = "x[..., k], weight[2n, k] -> out[..., n]";

// a is x, and b is the transposed weight: n columns of the gate, then n of the up projection.
using SwigluArgs = MatmulArgs;

}  // namespace speedtrap
