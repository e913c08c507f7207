// The parameters of decode.cu, and what a build tells its launcher.
#pragma once

#include "native/cuda/tile_order.cuh"
#include "ops/attention/cuda/params.h"

namespace speedtrap::flash {

constexpr int kChunkKeys = 16;  // What a warp takes at a time.
constexpr int kLargestCluster = 16;
constexpr int kCombineThreads = 128;

// A job is kDecodeRows rows of one key head. Its keys are split among `parts` clusters.
struct DecodeParams {
  AttentionArgs call;
  float* partials;
  cuda::Divisor group, page_size, cluster, parts, row_tiles, key_heads;
};

struct DecodeTraits {
  int warps, shared_bytes;
};

}  // namespace speedtrap::flash
