// Loads an operand's tiles without asking for what lies past its edge.
//
// TMA fills the part of a box that overhangs with zeros, at a fraction of its usual speed, and
// one slow block holds up the whole product. Those rows only feed results that are never stored,
// so here they keep whatever shared memory held. An MN-major box cannot be made narrower, so it
// runs on into the operand's next line. Past the end of K the zeros are needed, and stay.
#pragma once

#include "native/cuda/tile.cuh"
#include "ops/matmul/cuda/operands.h"

namespace speedtrap::cuda {

// A build names the order of each operand by macro: -DA_ORDER=row -DB_ORDER=col.
enum class Order { row, col };
__device__ constexpr Major major_of_a(Order it) { return it == Order::row ? Major::kK : Major::kMN; }
__device__ constexpr Major major_of_b(Order it) { return it == Order::col ? Major::kK : Major::kMN; }

SPEEDTRAP_DEVICE Eviction eviction_for(int hints, Hint hint) {
  return hints & hint ? Eviction::kFirst : Eviction::kNormal;
}

template <class Tile>
struct Loader {
  const OperandMaps& maps;

  SPEEDTRAP_DEVICE void prefetch_maps() const {
    const bool has_short_box = Tile::kKMajor && maps.edge % Tile::kBoxLines;
    if (maps.edge >= Tile::kBoxLines || !has_short_box) prefetch_map(maps.whole);
    if (has_short_box || maps.wide_before > 0) prefetch_map(maps.ragged);
  }

  // What `load` delivers for one part of the tile that starts at `edge`.
  SPEEDTRAP_DEVICE int bytes(int edge, int part) const {
    int lines = 0;
    Tile::for_boxes(edge, 0, 0, part, [&](int, Box box) { lines += lines_in(box); });
    return lines * kLineBytes;
  }

  // As Tile::load.
  SPEEDTRAP_DEVICE void load(Tile& tile, int edge, int k, Barrier& arrived, int plane, int part,
                             uint16_t blocks, Eviction eviction) const {
    Tile::for_boxes(edge, k, plane, part, [&](int line, Box box) {
      const int lines = lines_in(box);
      if (!lines) return;
      const bool ragged = Tile::kKMajor ? lines < Tile::kBoxLines : box.line < maps.wide_before;
      const CUtensorMap& map = ragged ? maps.ragged : maps.whole;
      if (blocks)
        tma_multicast(tile.lines[line], map, box, arrived, blocks, eviction);
      else
        tma_load(tile.lines[line], map, box, arrived, eviction);
    });
  }

  SPEEDTRAP_DEVICE int lines_in(Box box) const {
    if (Tile::kKMajor) return max(0, min(Tile::kBoxLines, maps.edge - box.line));
    return box.x < maps.edge ? Tile::kBoxLines : 0;
  }
};

}  // namespace speedtrap::cuda
