// For an operand that lies crosswise to the result, as a transposed or channels-last one does: a
// block turns a square tile round in shared memory, so that both reads and writes are coalesced.
#pragma once

#include "native/cuda/launch.cuh"
#include "ops/elementwise/walk.cuh"

namespace speedtrap::cuda::binary {

constexpr int kThreads = 256, kEdge = 64;

// The result as [outer][rows][between][cols], where some operand is contiguous along the rows.
struct Crossing {
  int axis = 0;  // That of the rows; 0 if there is none worth the tiles.
  int64_t rows, between = 1, cols, a_stride, b_stride, tiles;

  explicit Crossing(const BinaryArgs& p) {
    for (int d = 1; d < p.dims && p.axes[0].size >= kEdge / 4; between *= p.axes[d++].size) {
      const BinaryArgs::Axis &inner = p.axes[0], &here = p.axes[d];
      const bool crosswise =
          (here.a_stride == 1 && inner.a_stride > 1) || (here.b_stride == 1 && inner.b_stride > 1);
      if (!crosswise || here.size < kEdge / 4) continue;
      rows = here.size, cols = inner.size, a_stride = here.a_stride, b_stride = here.b_stride;
      tiles = p.count / (rows * cols) * ceil_div(rows, kEdge) * ceil_div(cols, kEdge);
      if (tiles <= INT32_MAX) axis = d;
      return;
    }
  }
};

template <class T>
using SquareTile = T[kEdge][kEdge + 4 / sizeof(T)];  // The padding spreads a column over all banks.

// Neighbouring threads read along whichever axis the operand is contiguous in.
template <class T>
SPEEDTRAP_DEVICE void stage(SquareTile<T>& tile, const T* from, int64_t row_stride,
                            int64_t col_stride, int rows, int cols) {
  constexpr int kLines = kThreads / kEdge;
  const bool down = row_stride == 1 && col_stride > 1;
  const int along = threadIdx.x % kEdge, line = threadIdx.x / kEdge;
  const int lines = along < (down ? rows : cols) ? (down ? cols : rows) : 0;
  const int64_t line_stride = down ? col_stride : row_stride;
  from += along * (down ? 1 : col_stride) + line * line_stride;
  T held[kEdge / kLines];
#pragma unroll
  for (int i = 0; i < kEdge; i += kLines)
    held[i / kLines] = line + i < lines ? from[i * line_stride] : T{};
#pragma unroll
  for (int i = 0; i < kEdge; i += kLines)
    (down ? tile[along][line + i] : tile[line + i][along]) = held[i / kLines];
}

template <class Function, class T>
__global__ void by_tiles(const T* a, const T* b, T* out, const Crossing c, const Walk walk) {
  __shared__ SquareTile<T> of_a, of_b;
  uint32_t rest = blockIdx.x;
  const auto take = [&](uint32_t size) {
    const int64_t index = rest % size;
    rest /= size;
    return index;
  };
  const int64_t left = take(ceil_div(c.cols, kEdge)) * kEdge, middle = take(c.between);
  const int64_t top = take(ceil_div(c.rows, kEdge)) * kEdge, pitch = c.between * c.cols;
  const int64_t corner = (rest * c.rows + top) * pitch + middle * c.cols + left;
  const int rows = min(c.rows - top, int64_t{kEdge}), cols = min(c.cols - left, int64_t{kEdge});
  walk.advance(a, b, corner);
  wait_for_earlier_kernels();
  admit_next_kernel();
  stage(of_a, a, c.a_stride, walk.axes[0].a_stride, rows, cols);
  stage(of_b, b, c.b_stride, walk.axes[0].b_stride, rows, cols);
  __syncthreads();
  const int col = threadIdx.x % kEdge;
  if (col >= cols) return;
#pragma unroll 4
  for (int row = threadIdx.x / kEdge; row < rows; row += kThreads / kEdge)
    out[corner + row * pitch + col] = T(Function{}(float(of_a[row][col]), float(of_b[row][col])));
}

}  // namespace speedtrap::cuda::binary
