#include "ops/norms/backward.h"

SPEEDTRAP_ROW_GROUP_KERNEL(speedtrap::norm_gradients<true>, speedtrap::NormBackwardArgs, 2)
