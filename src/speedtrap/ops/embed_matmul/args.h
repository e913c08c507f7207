// The shape rule of embed_matmul (see library/shapes.py), and the arguments of its native kernels.
#pragma once

#include "ops/matmul/args.h"

namespace speedtrap {

inline constexpr char kEmbedMatmulShapes[] =
    "int ids[...], table[rows, k], weight[k, n] -> out[..., n]";

// c = a[ids] @ b, where a is the table, of `rows` x k, and there are m ids. The batch is 1.
// A CPU kernel may trust the ids. A GPU kernel must stop at one that is not a row of the table.
struct EmbedMatmulArgs {
  MatmulArgs product;
  const int64_t* ids;
  int64_t rows;
};

}  // namespace speedtrap
