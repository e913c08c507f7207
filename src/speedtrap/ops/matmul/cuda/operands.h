// The two operands of a product, and the tensor maps through which a kernel loads them.
#pragma once

#include "native/cuda/tensor_map.h"
#include "ops/matmul/cuda/gemm_args.h"

namespace speedtrap::cuda {

// loader.cuh says why there are two maps.
struct OperandMaps {
  TensorMap whole;
  TensorMap ragged;  // K-major, it has a shorter box. MN-major, it has longer lines.
};

// These are apart from the maps so that all the numbers for a first load share a cache line.
struct OperandShape {
  int edge;  // Rows of A, or columns of B.
  // Which boxes use the ragged map: K-major, one that starts at this line; MN-major, all that start
  // before this k. It is negative if none do.
  int ragged_at;
  int16_t batched, box_lines;
};

#ifndef __CUDACC_RTC__
// An operand that is broadcast over the batch has one plane.
inline Operand operand_a(const MatmulArgs& p) {
  return {p.a.data, p.m, p.k, p.a.row_stride, p.a.col_stride, p.a.batch_stride ? p.batch : 1,
          p.a.batch_stride};
}

// The halves of a gated b are its two planes.
inline Operand operand_b(const MatmulArgs& p, bool gated = false) {
  const int64_t planes = gated ? 2 : p.b.batch_stride ? p.batch : 1;
  return {p.b.data, p.n, p.k, p.b.col_stride, p.b.row_stride, planes,
          gated ? p.n * p.b.col_stride : p.b.batch_stride};
}

// Coordinates are 32-bit, with room for a tile that overhangs.
inline bool fits_coordinates(const MatmulArgs& p) {
  return (p.m | p.n | p.k | p.batch) < (int64_t{1} << 30);
}

// The box with which each of `parts` blocks loads its part of a tile `edge` long. It has no lines if
// the tile cannot be cut so.
inline BoxShape shared_among(BoxShape box, int edge, int parts) {
  if (box.k_major || ceil_div(edge, box.lines) % parts)
    box.lines = box.lines % (8 * parts) ? 0 : box.lines / parts;
  return box;
}

// `pitch` is the distance along the edge from one tile to the next.
inline int describe(OperandMaps& maps, OperandShape& shape, const Operand& x, const BoxShape& box,
                    int pitch) {
  shape = {int(x.edge), -1, x.planes > 1, int16_t(box.lines)};
  SPEEDTRAP_TRY(make_tensor_map(&maps.whole, x, box));
  if (box.k_major) {
    const int rest = ((x.edge - 1) % pitch + 1) % box.lines;
    if (!rest) return kOk;
    shape.ragged_at = x.edge - rest;
    return make_tensor_map(&maps.ragged, x, {box.item_size, true, rest});
  }
  const int panel = kLineBytes / box.item_size;
  if (x.edge > panel && (x.edge | pitch) % panel && x.depth_stride >= x.edge) {
    Operand wide = x;
    wide.edge += panel - 1;
    // The last line has nothing behind it, so the box that holds it keeps the true edge.
    if (make_tensor_map(&maps.ragged, wide, box) == kOk) shape.ragged_at = x.depth - box.lines;
  }
  return kOk;
}
#endif

}  // namespace speedtrap::cuda
