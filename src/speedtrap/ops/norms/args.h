// The arguments of the norms' native kernels.
#pragma once

#include "ops/row_group/args.h"

namespace speedtrap {

// With y a row of x, or of x + residual rounded to its dtype, less its mean if `centred`:
//
//   out = y / sqrt(mean(y * y) + eps) * (offset + weight) + bias
//
// weight and bias are one row. They count as zeros if null. `sum` is x + residual, if there is one.
struct NormArgs {
  RowGrid grid;
  StridedRows x, residual, weight, bias, out, sum;
  float eps, offset;
  int32_t centred;
};

// x is what was normalised, so after a residual it is the sum, and `grad_sum` is that output's own
// gradient. Each of the grid's groups leaves its share of the gradients of the weight and the bias
// in a row of `weight_sums` and of `bias_sums`.
struct NormBackwardArgs {
  RowGrid grid;
  StridedRows grad, x, weight, grad_sum, grad_x;
  float *weight_sums, *bias_sums;
  float eps, offset;
};

}  // namespace speedtrap
