// The two operands of a product, as tiles load them.
#pragma once

#include "ops/matmul/cuda/gemm_args.h"
#include "ops/matmul/cuda/loader.cuh"

namespace speedtrap::cuda {

// A build names the order of each operand by macro: -DA_ORDER=row -DB_ORDER=col.
enum class Order { row, col };
constexpr Major major_of_a(Order order) { return order == Order::row ? Major::kK : Major::kMN; }
constexpr Major major_of_b(Order order) { return order == Order::col ? Major::kK : Major::kMN; }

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

SPEEDTRAP_DEVICE Eviction eviction_for(int hints, Hint hint) {
  return hints & hint ? Eviction::kFirst : Eviction::kNormal;
}

}  // namespace speedtrap::cuda
