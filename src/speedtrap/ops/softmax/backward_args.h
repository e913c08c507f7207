// The arguments of backward.cpp.
#pragma once

#include "ops/row_group/args.h"

namespace speedtrap {

// Each row of grad_x = output * (grad - sum(grad * output)).
struct SoftmaxBackwardArgs {
  RowGrid grid;
  StridedRows grad, output, grad_x;
};

}  // namespace speedtrap
