// The arguments of gather.cu.
#pragma once

#include "ops/matmul/args.h"

namespace speedtrap {

constexpr int kGatherThreads = 256;

// Row i of each matrix of `target` becomes row ids[i] of that of `source`. No size is zero.
struct GatherArgs {
  Matrix source, target;
  const int64_t* ids;  // Null for 0, 1, 2 and so on: a plain copy between any strides.
  int64_t source_rows, rows, cols, batch;
  int64_t item_size;  // 2 or 4 bytes.
  void* stream;
};

}  // namespace speedtrap
