// The shape rule of grouped_matmul (see library/shapes.py), and its native kernels' arguments.
#pragma once

#include "ops/matmul/args.h"

namespace speedtrap {

inline constexpr char kGroupedMatmulShapes[] =
    "x[m, k], weights[groups, k, n], int ends[groups] -> out[m, n]";

// Group g is the rows of a and c from ends[g - 1], or 0, up to ends[g]. It is multiplied by matrix
// g of b, and `product.batch` counts the groups. Rows after the last group become zeros.
//
// With `along_k`, the groups cut k instead, and group g gives matrix g of c: a weight's gradient.
// A GPU kernel must stop at ends that fall or that pass the size which they cut.
struct GroupedMatmulArgs {
  MatmulArgs product;
  const int32_t* ends;
  int32_t along_k;
};

}  // namespace speedtrap
