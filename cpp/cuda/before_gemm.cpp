// What each op does before the GEMM, as in its cuda/kernels.py.
#include <algorithm>

#include "cpp/cuda/operands.h"

namespace speedtrap::api::gpu {
namespace {

// Of one gated fp32 product. Each has two sums, which pass through memory: 32 MiB in all.
constexpr int64_t kMostOutputs = 1 << 22, kRows = 4096;

// Of gathered rows. The GEMM then finds them in L2.
constexpr int64_t kChunkBytes = 24 << 20;

MatmulArgs some_rows(MatmulArgs p, int64_t top, int64_t rows) {
  p.a = from_row(p, p.a, top), p.c = from_row(p, p.c, top);
  p.m = std::min(rows, p.m - top);
  return p;
}

// Its b is a copy: the gate columns, then the up columns.
MatmulArgs some_gated_columns(Workspace& workspace, MatmulArgs p, int64_t left, int64_t cols) {
  if (cols == p.n) return p;
  Matrix halves = from_row(p, transposed(p.b), left);
  halves.batch_stride = p.n * halves.row_stride;
  p.n = std::min(cols, p.n - left);
  p.c = transposed(from_row(p, transposed(p.c), left));
  if (!halves.batch_stride) return p;  // All of the weight's rows are the same memory.
  p.b = transposed(gathered(workspace, {halves, p.n, p.k, 2, item_size_of(p)}, 1).matrix);
  p.b.batch_stride = 0;
  return p;
}

void gate(MatmulArgs p, const Epilogue& e) {
  Workspace workspace(p.stream);
  p.a = row_major(workspace, a_of(p)).matrix;
  p.b = row_major(workspace, b_of(p, true).transposed()).transposed().matrix;
  multiply(p, e);
}

void swiglu(const MatmulArgs& p, const Epilogue& e) {
  if (p.dtype != kFp32 || p.m * p.n <= kMostOutputs) return gate(p, e);
  const int64_t cols = std::min(p.n, kMostOutputs / std::min(p.m, kRows) / 64 * 64);
  const int64_t rows = std::max(kRows, kMostOutputs / cols);
  for (int64_t left = 0; left < p.n; left += cols) {
    Workspace workspace(p.stream);
    const MatmulArgs strip = some_gated_columns(workspace, p, left, cols);
    for (int64_t top = 0; top < p.m; top += rows) gate(some_rows(strip, top, rows), e);
  }
}

}  // namespace

void multiply_stacked(MatmulArgs p) {
  Workspace workspace(p.stream);
  const int64_t size = item_size_of(p);
  const Matrix dense{workspace.take(p.batch * p.m * p.k * size), p.k, 1, p.m * p.k};
  gather(a_of(p), dense, p.batch, p.stream);
  p.a = dense;
  multiply(stacked(p), {});
}

void layer(MatmulArgs p, const Epilogue& e) {
  if (e.gated) return swiglu(p, e);
  Workspace workspace(p.stream);
  if (a_of(p).order() == Order::col) p.a = row_major(workspace, a_of(p)).matrix;
  multiply(p, e);
}

void embed(const MatmulArgs& p, const int64_t* ids, int64_t table_rows) {
  const int64_t size = item_size_of(p), pitch = ceil_div(p.k, 8) * 8;
  const int64_t held = size == 2 ? size : size + 6;  // The GEMM splits fp32 into three bf16 pieces.
  const int64_t most = std::max<int64_t>(1, kChunkBytes / (pitch * held));
  const int64_t chunk = most < 256 ? most : most - most % 256;  // Whole tiles.
  for (int64_t top = 0; top < p.m; top += chunk) {
    Workspace workspace(p.stream);
    MatmulArgs part = p;
    part.m = std::min(chunk, p.m - top), part.c = from_row(p, p.c, top);
    part.a = gathered(workspace, a_of(part), 8 * size, ids + top, table_rows).matrix;
    multiply(part, {});
  }
}

}  // namespace speedtrap::api::gpu
