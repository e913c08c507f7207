// The shape rule of add (see library/shapes.py), and the arguments of its native kernels.
#pragma once

#include "ops/elementwise/args.h"

namespace speedtrap {

inline constexpr char kAddShapes[] = "a[broadcast], b[broadcast] -> out[broadcast]";

using AddArgs = BinaryArgs;  // out = a + b

}  // namespace speedtrap
