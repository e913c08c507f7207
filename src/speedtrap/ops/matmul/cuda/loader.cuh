// Loads an operand's tiles without asking for what lies past its edge.
//
// TMA fills the part of a box that overhangs with zeros, at a fraction of its usual speed, and
// one slow block holds up the whole product. Those rows only feed results that are never stored,
// so here they keep whatever shared memory held. An MN-major box cannot be made narrower, so it
// runs on into the operand's next line. Past the end of K the zeros are needed, and stay.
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
    if (!Tile::kKMajor && x.edge > 64 && x.edge % 64 && x.depth_stride >= x.edge) {
      Operand wide = x;
      wide.edge += 63;
      // The last line has nothing behind it, so the box that holds it keeps the true edge.
      if (Tile::make_map(&other_, wide) == kOk) wide_before_ = x.depth - Tile::kBoxLines;
    }
    if (!has_last()) return kOk;
    using T = std::remove_all_extents_t<decltype(Tile::lines)>;
    const Extent extent{x.depth, x.edge, x.edge_stride, x.planes, x.plane_stride};
    return make_tensor_map(&other_, static_cast<const T*>(x.data), extent, edge_ % Tile::kBoxLines);
  }

  SPEEDTRAP_DEVICE void prefetch_maps() const {
    if (edge_ >= Tile::kBoxLines || !has_last()) prefetch_map(whole_);
    if (has_last() || wide_before_ > 0) prefetch_map(other_);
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
      const bool other = Tile::kKMajor ? lines < Tile::kBoxLines : box.line < wide_before_;
      const CUtensorMap& map = other ? other_ : whole_;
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

  CUtensorMap whole_, other_;  // The second has a shorter box, or if MN-major, longer lines.
  int edge_, wide_before_ = 0;
};

}  // namespace speedtrap::cuda
