// The arguments of a native softmax kernel.
#pragma once

#include "ops/rowwise/args.h"

namespace speedtrap {

using SoftmaxArgs = RowArgs;  // Each row of out = exp(x) / sum(exp(x)).

}  // namespace speedtrap
