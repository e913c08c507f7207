// The shape rule of mul (see library/shapes.py), and the arguments of its native kernels.
#pragma once

#include "ops/elementwise/args.h"

namespace speedtrap {

inline constexpr char kMulShapes[] = "a[broadcast], b[broadcast] -> out[broadcast]";

using MulArgs = BinaryArgs;  // out = a * b

}  // namespace speedtrap
