// What the planner needs to know of Stream-K. ../cuda/stream_k.h describes how the last wave is
// divided.
#pragma once

#include <algorithm>

#include "ops/matmul/planner/problem.h"

namespace speedtrap::planner::stream_k {

constexpr int64_t kMostSegments = 12, kFlagBytes = 2048;

inline int64_t workspace_bytes(const Tiling& tiling, const Card& card) {
  return kFlagBytes + 4 * tiling.m * tiling.n * card.multiprocessors;
}

// Into how many the K of each tile can be cut, in a last wave of that many blocks.
inline int64_t most_segments(int64_t blocks, int64_t places) {
  return blocks ? std::min(kMostSegments, (places - 1) / blocks + 1) : 1;
}

// All segments of a tile but one have a cluster to themselves. The clusters that are left share
// those last segments, and each serves this many tiles.
inline int64_t tiles_each(int64_t blocks, int64_t places, int64_t segments) {
  return ceil_div(blocks, places - (segments - 1) * blocks);
}

}  // namespace speedtrap::planner::stream_k
