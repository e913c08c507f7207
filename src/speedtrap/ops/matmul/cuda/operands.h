// The two operands of a product, and the tensor maps through which a kernel loads them.
#pragma once

#include "native/cuda/tensor_map.h"
#include "ops/matmul/cuda/gemm_args.h"

namespace speedtrap::cuda {

// loader.cuh says why there are two maps.
struct OperandMaps {
  TensorMap whole;
  TensorMap ragged;  // K-major, it has a shorter box. MN-major, it has longer lines.
  int edge;          // Rows of A, or columns of B.
  int wide_before;   // MN-major: boxes that start before this k use `ragged`.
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

inline int describe(OperandMaps& maps, const Operand& x, const BoxShape& box) {
  maps.edge = x.edge, maps.wide_before = 0;
  SPEEDTRAP_TRY(make_tensor_map(&maps.whole, x, box));
  if (box.k_major) {
    const int rest = x.edge % box.lines;
    return rest ? make_tensor_map(&maps.ragged, x, {box.item_size, true, rest}) : kOk;
  }
  if (x.edge > 64 && x.edge % 64 && x.depth_stride >= x.edge) {
    Operand wide = x;
    wide.edge += 63;
    // The last line has nothing behind it, so the box that holds it keeps the true edge.
    if (make_tensor_map(&maps.ragged, wide, box) == kOk) maps.wide_before = x.depth - box.lines;
  }
  return kOk;
}
#endif

}  // namespace speedtrap::cuda
