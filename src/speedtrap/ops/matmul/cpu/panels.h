// The inner parts of the blocked matmul: packing a panel, and multiplying two of them.
#pragma once

#include <algorithm>

#include "native/cpu/isa.h"

namespace speedtrap::cpu::gemm {

// Copies `lines` (at most Width) rows of A, or columns of B, to panel[k][line], zero-padded.
template <int Width, class T>
SPEEDTRAP_INLINE void pack(float* __restrict panel, const T* from, int64_t lines,
                           int64_t line_stride, int64_t depth, int64_t k_stride) {
  if (lines == Width && line_stride == 1) {
    for (int64_t k = 0; k < depth; ++k)
      for (int i = 0; i < Width; ++i) panel[k * Width + i] = float(from[k * k_stride + i]);
    return;
  }
  if (lines < Width) std::fill_n(panel, depth * Width, 0.0f);
  for (int64_t first = 0; first < depth; first += 16)
    for (int64_t i = 0; i < lines; ++i)
      for (int64_t k = first; k < std::min(first + 16, depth); ++k)
        panel[k * Width + i] = float(from[i * line_stride + k * k_stride]);
}

// As many accumulators as the instruction set has registers for.
template <int Lanes>
struct RegisterTile {
  static constexpr int kVectors = Lanes == 16 ? 4 : 2, kRows = 6, kCols = kVectors * Lanes;
  using V = Vector<Lanes>;

  static SPEEDTRAP_INLINE void multiply(const float* a, const float* b, int64_t depth, float* c,
                                        int64_t stride, int64_t rows, int64_t cols, bool add) {
    V sum[kRows][kVectors] = {};
    for (int64_t k = 0; k < depth; ++k, a += kRows, b += kCols) {
#pragma GCC unroll 8
      for (int i = 0; i < kRows; ++i)
#pragma GCC unroll 4
        for (int v = 0; v < kVectors; ++v) sum[i][v] += a[i] * reinterpret_cast<const V*>(b)[v];
    }
    float edge[kRows * kCols];
    const bool whole = rows == kRows && cols == kCols;
#pragma GCC unroll 8
    for (int i = 0; i < kRows; ++i) {
      V* to = reinterpret_cast<V*>(whole ? c + i * stride : edge + i * kCols);
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) to[v] = whole && add ? to[v] + sum[i][v] : sum[i][v];
    }
    if (whole) return;
    for (int64_t i = 0; i < rows; ++i)
      for (int64_t j = 0; j < cols; ++j)
        c[i * stride + j] = edge[i * kCols + j] + (add ? c[i * stride + j] : 0.0f);
  }
};

}  // namespace speedtrap::cpu::gemm
