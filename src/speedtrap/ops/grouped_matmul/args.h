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
  // The rest is for the Hopper kernel, and may be zero.
  int32_t gate;          // An Activation. If set, b has 2n columns and c = gate(left) * right.
  const int32_t* rows;   // Row i of the product is that row of a, which has `source_rows`.
  int64_t source_rows;
  void* counter;         // 16 bytes of workspace, with any contents.
};

}  // namespace speedtrap
