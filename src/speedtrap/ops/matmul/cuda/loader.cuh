// Loads an operand's tiles without asking for what lies past its edge.
//
// TMA fills the part of a box that overhangs with zeros, at a fraction of its usual speed, and
// one slow block holds up the whole product. Those rows only feed results that are never stored,
// so here they keep whatever shared memory held. Past the end of K the zeros are needed, and stay.
#pragma once

#include "native/cuda/launch.cuh"
#include "native/cuda/tile.cuh"

namespace speedtrap::cuda {

template <class Tile>
class Loader {
 public:
  int describe(const Operand& x) {
    edge_ = x.edge;
    SPEEDTRAP_TRY(Tile::make_map(&whole_, x));
    if (!has_last()) return kOk;
    using T = std::remove_all_extents_t<decltype(Tile::lines)>;
    const Extent extent{x.depth, x.edge, x.edge_stride, x.planes, x.plane_stride};
    return make_tensor_map(&last_, static_cast<const T*>(x.data), extent, edge_ % Tile::kBoxLines);
  }

  SPEEDTRAP_DEVICE void prefetch_maps() const {
    if (edge_ >= Tile::kBoxLines || !has_last()) prefetch_map(whole_);
    if (has_last()) prefetch_map(last_);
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
      const CUtensorMap& map = lines == Tile::kBoxLines ? whole_ : last_;
      if (blocks)
        tma_multicast(tile.lines[line], map, box, arrived, blocks, eviction);
      else
        tma_load(tile.lines[line], map, box, arrived, eviction);
    });
  }

 private:
  __host__ __device__ bool has_last() const { return Tile::kKMajor && edge_ % Tile::kBoxLines; }

  SPEEDTRAP_DEVICE int lines_in(Box box) const {
    if (Tile::kKMajor) return max(0, min(Tile::kBoxLines, edge_ - box.line));
    return box.x < edge_ ? Tile::kBoxLines : 0;
  }

  CUtensorMap whole_, last_;  // The second has a shorter box.
  int edge_;
};

}  // namespace speedtrap::cuda
