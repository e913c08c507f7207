// Writes accumulators to global memory. Each warp writes its own 16 rows, and waits for no other.
#pragma once

#include "native/cuda/matrix_moves.cuh"
#include "native/cuda/output.h"
#include "native/cuda/tma.cuh"
#include "native/cuda/wgmma.cuh"

namespace speedtrap::cuda {

// Straight from registers, the first `Cols` columns. For fp32 this fills whole 32-byte sectors.
template <int Cols, class T, int N>
SPEEDTRAP_DEVICE void store_directly(const Output<T>& out, Box corner, const Accumulator<N>& from) {
  struct alignas(2 * sizeof(T)) Pair {
    T low, high;
  };
  const bool paired = out.aligned_to(sizeof(Pair));
#pragma unroll
  for (int half = 0; half < 4; half += 2) {
    const int row = corner.line + from.row(half), first = corner.x + from.col(0);
    T* const to = out.at({first, row, corner.plane});
    const int room = row < out.rows ? out.cols - first : 0;
#pragma unroll
    for (int col = 0; col < Cols; col += 8) {
      const Pair pair{T(from.sums[col / 2 + half]), T(from.sums[col / 2 + half + 1])};
      if (paired) {
        if (col < room) *reinterpret_cast<Pair*>(to + col) = pair;
      } else {
        if (col < room) to[col] = pair.low;
        if (col + 1 < room) to[col + 1] = pair.high;
      }
    }
  }
}

// The same, but each column of the accumulator becomes a row from `corner` on.
template <class T, int N>
SPEEDTRAP_DEVICE void store_transposed(const Output<T>& out, Box corner, const Accumulator<N>& from) {
  corner.x += from.row(0), corner.line += from.col(0);
  T* const to = out.at(corner);
#pragma unroll
  for (int i = 0; i < N / 2; ++i) {
    const int row = i / 4 * 8 + i % 2, col = (i & 2) * 4;
    if (row < out.rows - corner.line && col < out.cols - corner.x)
      to[row * out.row_stride + col] = T(from.sums[i]);
  }
}

// 16 x 64 values of 16 bits in shared memory, on their way from a warp's registers to a row-major
// matrix. A thread's own values are too scattered to write well.
template <class T>
struct alignas(1024) Patch {
  static constexpr int kRows = 16, kCols = 64;

  T lines[kRows][kCols];

  // The swizzle that TMA expects, which also spreads a column over all banks.
  SPEEDTRAP_DEVICE T& at(int row, int col) { return lines[row][col ^ (row & 7) * 8]; }

  // What this lane passes to ldmatrix or stmatrix for the 16 columns from `col` on.
  SPEEDTRAP_DEVICE T* matrices(int col) { return &at(lane_index() % 16, col + lane_index() / 16 * 8); }

  // `pairs` holds an accumulator's sums for `cols` columns, in their order, two to a register.
  SPEEDTRAP_DEVICE void fill(const uint32_t* pairs, int cols) {
#pragma unroll
    for (int col = 0; col < kCols; col += 16, pairs += 4)
      if (col < cols) store_matrices(matrices(col), pairs);
  }

  // The sums of 16 columns become the patch's rows, in its 16 columns from `col` on.
  SPEEDTRAP_DEVICE void fill_transposed(int col, const uint32_t* pairs) {
    const int lane = lane_index();
    store_matrices_transposed(&at(lane / 16 * 8 + lane % 8, col + lane / 8 % 2 * 8), pairs);
  }

  // By TMA, from lane 0, which commits the store and must wait for it before the next fill.
  SPEEDTRAP_DEVICE void send(const CUtensorMap& map, Box corner, Eviction eviction) {
    fence_async_proxy();
    __syncwarp();
    if (lane_index() == 0) tma_store(map, corner, lines, eviction), tma_commit_stores();
  }

  // By the warp itself, for a part of a patch, in rows that are aligned to 16 bytes.
  SPEEDTRAP_DEVICE void copy_aligned(const Output<T>& out, Box corner, int cols) {
    __syncwarp();
    const int first = lane_index() / 8, col = lane_index() % 8 * 8;
    T* to = out.at({corner.x + col, corner.line + first, corner.plane});
    const int room = col < min(cols, out.cols - corner.x) ? out.rows - corner.line - first : 0;
#pragma unroll
    for (int row = 0; row < kRows; row += 4, to += 4 * out.row_stride)
      if (row < room) move_eight(to, &at(first + row, col));
  }

  // By the warp itself, for rows that TMA cannot address.
  SPEEDTRAP_DEVICE void copy(const Output<T>& out, Box corner, int cols) {
    __syncwarp();
    const int rows = min(kRows, out.rows - corner.line), lane = lane_index();
    cols = min(cols, out.cols - corner.x);
    T* to = out.at(corner) + lane;
#pragma unroll 1
    for (int first = 0; first < rows; first += 8) {
#pragma unroll
      for (int i = 0; i < 8; ++i, to += out.row_stride) {
        const T left = at(first + i, lane), right = at(first + i, lane + 32);
        if (first + i < rows && lane < cols) to[0] = left;
        if (first + i < rows && lane + 32 < cols) to[32] = right;
      }
    }
  }

 private:
  static SPEEDTRAP_DEVICE void move_eight(T* to, const T* from) {
    *reinterpret_cast<uint4*>(to) = *reinterpret_cast<const uint4*>(from);
  }
};

}  // namespace speedtrap::cuda
