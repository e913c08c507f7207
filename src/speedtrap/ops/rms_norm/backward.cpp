#include "ops/norms/backward.h"

SPEEDTRAP_ROW_GROUP_KERNEL(speedtrap::norm_gradients<false>, speedtrap::NormBackwardArgs, 2)
