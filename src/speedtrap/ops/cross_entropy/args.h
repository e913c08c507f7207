// The shape rule of cross_entropy (see library/shapes.py), and the arguments of its native kernels.
#pragma once

#include "ops/row_group/args.h"

namespace speedtrap {

// With a reduction, the loss has no dimensions.
inline constexpr char kCrossEntropyShapes[] =
    "logits[..., classes], int labels[...] -> fp32 loss[...]";

// losses[i] = log(sum(exp(row i))) - row i at labels[i], or 0 where the label is `ignore_index`. A
// GPU kernel must stop at any other label that is no column. The caller does any reduction.
struct CrossEntropyArgs {
  RowGrid grid;
  StridedRows logits;
  const int64_t* labels;
  float* losses;
  int64_t ignore_index;
  // Null in a forward pass. Row i becomes scales[i] times the gradient of losses[i]. It may be the
  // logits themselves.
  StridedRows grad;
  const float* scales;
};

}  // namespace speedtrap
