// The shape rule of rope (see library/shapes.py), and the arguments of its native kernels.
#pragma once

#include "ops/row_group/args.h"

namespace speedtrap {

inline constexpr char kRopeShapes[] =
    "q[batch, heads, length, size], k[batch, key_heads, length, size], cos[..., length, size], "
    "sin[..., length, size] -> q_out[batch, heads, length, size], k_out[batch, key_heads, length, "
    "size]";

// Rows of adjacent elements, by batch item, head and position. cos and sin have a head stride of 0.
struct RopeRows {
  void* data;
  int64_t batch_stride, head_stride, position_stride;
};

// With a and b the halves of a row, and the same for cos and sin, the row becomes
//
//   a * cos_a - b * sin_a,   b * cos_b + a * sin_b
//
// `transposed` applies the transpose of that map, which gives gradients. The grid's columns are
// half a row. Its rows are the heads of q and then those of k, for each position of each batch
// item.
struct RopeArgs {
  RowGrid grid;
  RopeRows q, k, cos, sin, q_out, k_out;
  int64_t heads, key_heads, length;
  int32_t transposed;
};

}  // namespace speedtrap
