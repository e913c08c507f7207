#include "ops/elementwise/kernel.h"

SPEEDTRAP_ELEMENTWISE(a * b)
