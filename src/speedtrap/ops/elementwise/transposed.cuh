// For an operand that is transposed against the result, as a channels-last one is: a block turns a
// square tile round in shared memory, so that both reads and writes are coalesced.
#pragma once

#include "native/cuda/element.cuh"
#include "ops/elementwise/walk.h"

namespace speedtrap::cuda::binary {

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

}  // namespace speedtrap::cuda::binary
