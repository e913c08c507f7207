// The order in which blocks take their jobs. A job is a tile of the rows of one head.
#pragma once

#include <algorithm>

#include "native/cuda/types.h"

namespace speedtrap::flash {

// The heads of all batch items are cut into sections that fit in L2 together. Within a section the
// longest tiles of every head come first, so that the launch ends on short ones.
struct JobOrder {
  unsigned jobs, heads, tiles;  // `heads` of one batch item, `tiles` of one head.
  unsigned section;             // Heads in each, but the first may have fewer.
  unsigned missing;             // That many fewer.
  void* counter;                // See JobQueue.
};

#ifndef __CUDACC_RTC__
// `sharing` heads in a row stream the same `bytes` through L2. Tiles that all take equally long
// gain nothing from larger sections than that.
inline int order_jobs(JobOrder* order, int batch, int heads, int64_t tiles, int sharing,
                      int64_t bytes, bool uneven, void* counter) {
  const int64_t groups = int64_t{batch} * heads / sharing, jobs = groups * sharing * tiles;
  if (jobs >= 1 << 30) return kUnsupported;
  constexpr int64_t room = 24 << 20;  // About half of L2: each of its two partitions keeps a copy.
  const int64_t fitting =
      uneven ? std::clamp<int64_t>(room / std::max<int64_t>(bytes, 1), 1, groups) : 1;
  const int64_t missing = ceil_div(groups, fitting) * fitting - groups;
  *order = {unsigned(jobs), unsigned(heads), unsigned(tiles), unsigned(fitting * sharing),
            unsigned(missing * sharing), counter};
  return kOk;
}

// Tiles of `tile_rows` for one head. See sequence_with_block for packed sequences.
inline int64_t tiles_of(int rows, int sequences, int tile_rows) {
  return sequences ? rows / tile_rows + int64_t{sequences} : ceil_div(rows, tile_rows);
}
#endif

}  // namespace speedtrap::flash
