// The shape rule of linear_cross_entropy (see library/shapes.py). It has no native kernel of its
// own: chunks.py runs those of matmul and cross_entropy.
#pragma once

namespace speedtrap {

// With a reduction, the loss has no dimensions.
inline constexpr char kLinearCrossEntropyShapes[] =
    "x[..., k], weight[classes, k], int labels[...] -> fp32 loss[...]";

}  // namespace speedtrap
