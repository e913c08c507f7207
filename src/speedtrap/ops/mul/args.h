// The arguments of a native mul kernel.
#pragma once

#include "ops/elementwise/args.h"

namespace speedtrap {

using MulArgs = BinaryArgs;  // out = a * b

}  // namespace speedtrap
