// The arguments of gate.cpp.
#pragma once

#include "ops/row_group/args.h"

namespace speedtrap {

// A row of `both` is the `grid.cols` values of the gate, and then those of the up projection. The
// result is activation(gate) * up. Given the gradient of that, it is the gradient of `both`.
struct GateArgs {
  RowGrid grid;
  StridedRows both, grad, result;
  int32_t is_gelu;  // In its tanh form. Otherwise the activation is SiLU.
};

}  // namespace speedtrap
