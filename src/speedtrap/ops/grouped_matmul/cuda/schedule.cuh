// The jobs of a grouped product. Only the device knows the groups' sizes, so each block works out
// the whole list for itself.
#pragma once

#include "native/cuda/warp.cuh"
#include "ops/grouped_matmul/cuda/params.h"

namespace speedtrap::cuda {

// A tile of c, the `column`th in its row. Its rows stop at `row_end`, and it is summed over k from
// `k_begin` to `k_end`.
struct GroupedJob {
  int group, row, row_end, column, k_begin, k_end;
};

// It lives in shared memory.
template <int TileM, bool AlongK>
class GroupedSchedule {
 public:
  // By one whole warp. Where groups cut the rows, one more holds those after the last.
  template <class Params>
  SPEEDTRAP_DEVICE void read(const Params& p) {
    const int size = AlongK ? p.k : p.out.rows, lane = lane_index();
    if (lane == 0) starts_[0] = first_tiles_[0] = 0;
    int tiles_before = 0;
    for (int first = 0; first <= p.groups; first += 32) {
      const int g = first + lane;
      const int begin = g == 0 ? 0 : g <= p.groups ? p.ends[g - 1] : size;
      const int end = g < p.groups ? p.ends[g] : size;
      // An assertion is a function call, and ptxas serializes wgmma in a kernel that has one.
      if (end < begin || end > size) __trap();
      int tiles = ceil_div(end - begin, TileM);
#pragma unroll
      for (int step = 1; step < 32; step *= 2) {
        const int earlier = __shfl_up_sync(~0u, tiles, step);
        if (lane >= step) tiles += earlier;
      }
      if (g <= p.groups) starts_[g + 1] = end, first_tiles_[g + 1] = tiles_before + tiles;
      tiles_before += __shfl_sync(~0u, tiles, 31);
    }
  }

  template <class Params>
  SPEEDTRAP_DEVICE int count(const Params& p) const {
    return first_tile(p, p.groups + !AlongK) * p.across;
  }

  // A group's jobs are neighbours. They go down a band of rows and then across it, so that those
  // which run at the same time share their operands in L2.
  template <class Params>
  SPEEDTRAP_DEVICE GroupedJob job(const Params& p, int index) const {
    const int across = p.across, tile = index / across;
    int g = 0;
    for (int end = p.groups + !AlongK; end - g > 1;) {
      const int middle = (g + end) / 2;
      if (first_tile(p, middle) <= tile)
        g = middle;
      else
        end = middle;
    }
    const int band = (tile - first_tile(p, g)) / kBand * kBand, top = first_tile(p, g) + band;
    const int height = min(kBand, first_tile(p, g + 1) - top), within = index - top * across;
    const int row_tile = band + within % height, column = within / height;
    if (AlongK) return {g, row_tile * TileM, p.out.rows, column, starts_[g], starts_[g + 1]};
    // A group's blocks of 64 rows are shared out evenly, since a short tile waits for its loads.
    const int tiles = first_tile(p, g + 1) - first_tile(p, g);
    const int blocks = ceil_div(starts_[g + 1] - starts_[g], 64), each = blocks / tiles;
    const auto start = [&](int i) { return starts_[g] + 64 * (i * each + min(i, blocks - tiles * each)); };
    return {g, start(row_tile), min(start(row_tile + 1), starts_[g + 1]), column, 0, g < p.groups ? p.k : 0};
  }

 private:
  static constexpr int kBand = 2048 / TileM;

  // How many rows of tiles the groups before g have.
  template <class Params>
  SPEEDTRAP_DEVICE int first_tile(const Params& p, int g) const {
    return AlongK ? g * ceil_div(p.out.rows, TileM) : first_tiles_[g];
  }

  int starts_[kMostGroups + 2], first_tiles_[kMostGroups + 2];
};

}  // namespace speedtrap::cuda
