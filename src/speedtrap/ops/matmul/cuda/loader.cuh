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
  const OperandShape& shape;

  SPEEDTRAP_DEVICE void prefetch_maps() const {
    if (!Tile::kKMajor || shape.ragged_at != 0) prefetch_map(maps.whole);
    if (shape.ragged_at >= 0) prefetch_map(maps.ragged);
  }

  // What one block loads of a tile, as in Tile::for_boxes, but with parts counted at run time.
  struct Part {
    int edge, line;
    unsigned panels;  // A bit for each box that it loads. K-major, there is at most one.
  };

  // `parts` is 1, 2 or 4.
  SPEEDTRAP_DEVICE Part part_of(int edge, int part = 0, int parts = 1) const {
    const int line = part * box_lines(parts);
    if constexpr (Tile::kKMajor) return {edge + line, line, edge + line < shape.edge};
    const unsigned inside = (1u << panels_inside(edge)) - 1;
    if (box_lines(parts) < Tile::kDepth) return {edge, line, inside};
    const int each = Tile::kPanels >> (parts >> 1);
    return {edge, 0, inside & ((1u << each) - 1) << part * each};
  }

  // What the first `parts` parts deliver together.
  SPEEDTRAP_DEVICE int bytes(int edge, int parts = 1) const {
    if constexpr (!Tile::kKMajor) return panels_inside(edge) * Tile::kDepth * kLineBytes;
    const int each = box_lines(parts);
    const auto lines_at = [&](int at) { return at == shape.ragged_at ? shape.edge - at : each; };
    int lines = 0;
#pragma unroll
    for (int part = 0; part < 4; ++part, edge += each)
      if (part < parts && edge < shape.edge) lines += lines_at(edge);
    return lines * kLineBytes;
  }

  // Into this block alone, or into each block of the mask `blocks`.
  SPEEDTRAP_DEVICE void load(Tile& tile, const Part& part, int k, Barrier& arrived, int plane,
                             uint16_t blocks, Eviction eviction) const {
    const bool ragged = Tile::kKMajor ? part.edge == shape.ragged_at : k + part.line < shape.ragged_at;
    const CUtensorMap& map = ragged ? maps.ragged : maps.whole;
#pragma unroll
    for (int i = 0; i < (Tile::kKMajor ? 1 : Tile::kPanels); ++i) {
      if (!(part.panels >> i & 1)) continue;
      const Box box = Tile::kKMajor ? Box{k, part.edge, plane}
                                    : Box{part.edge + i * Tile::kDepth, k + part.line, plane};
      void* const to = tile.lines[i * Tile::kDepth + part.line];
      blocks ? tma_multicast(to, map, box, arrived, blocks, eviction)
             : tma_load(to, map, box, arrived, eviction);
    }
  }

  SPEEDTRAP_DEVICE int box_lines(int parts) const { return parts == 1 ? Tile::kBoxLines : shape.box_lines; }

  SPEEDTRAP_DEVICE int panels_inside(int edge) const {
    return min(unsigned(max(shape.edge - edge, 0) + Tile::kDepth - 1) / Tile::kDepth, Tile::kPanels);
  }
};

}  // namespace speedtrap::cuda
