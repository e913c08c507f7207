// The arguments of a native add kernel.
#pragma once

#include "ops/elementwise/args.h"

namespace speedtrap {

using AddArgs = BinaryArgs;  // out = a + b

}  // namespace speedtrap
