// The parameters of a rung, and what it tells its launcher.
#pragma once

#include "ops/attention/cuda/row_map.h"

namespace speedtrap::flash {

constexpr int kSize = 128;  // Smaller heads are padded with zeros.

struct RungArgs {
  AttentionArgs call;
  float* scores;  // Workspace of the unfused rung: (batch, heads, queries, keys).
};

struct RungParams {
  RowMap q, k, v;
  AttentionArgs call;
  float* scores;
};

struct RungTraits {
  int queries, keys;  // Of a block; of each of its steps.
  int threads, shared_bytes;
};

}  // namespace speedtrap::flash
