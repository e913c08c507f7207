// Chooses among the few builds of the Hopper GEMM that cmake/kernels.cmake lists. Python builds
// any tiling on demand; a compiled library takes one for few tiles and one for many.
#include <algorithm>

#include "cpp/product.h"
#include "ops/embed_matmul/cuda/gather_args.h"
#include "ops/matmul/cuda/lines_args.h"

extern "C" {
speedtrap::api::GpuKernel speedtrap_skinny_row, speedtrap_skinny_col, speedtrap_skinny_gated,
    speedtrap_persistent_row, speedtrap_persistent_col, speedtrap_persistent_gated, speedtrap_sums,
    speedtrap_pieces_row, speedtrap_pieces_col, speedtrap_simt, speedtrap_reduce, speedtrap_split,
    speedtrap_gather;
}

namespace speedtrap::api::gpu {
namespace {

constexpr int64_t kSumsBytes = 48 << 20;

// For a row-major b, a column-major b, and a gated one.
constexpr GpuKernel* kSkinny[] = {speedtrap_skinny_row, speedtrap_skinny_col,
                                  speedtrap_skinny_gated};
constexpr GpuKernel* kPersistent[] = {speedtrap_persistent_row, speedtrap_persistent_col,
                                      speedtrap_persistent_gated};

// Whether the rows of x are contiguous, apart from each other, and start on `bytes`.
bool in_rows(const MatmulArgs& p, const Matrix& x, int64_t cols, int64_t bytes) {
  const int64_t steps = (x.row_stride | x.batch_stride) * item_size_of(p);
  return x.col_stride == 1 && x.row_stride >= cols &&
         (reinterpret_cast<uintptr_t>(x.data) | steps) % bytes == 0;
}

// Gives a contiguous rows and b contiguous rows or columns, by copying if need be.
void conform(Workspace& workspace, MatmulArgs& p, int64_t b_cols, bool b_by_cols, int64_t bytes) {
  const auto rows_of = [&](const Matrix& x, int64_t rows, int64_t cols) {
    return in_rows(p, x, cols, bytes) ? x : gathered(workspace, p, x, rows, cols);
  };
  p.a = rows_of(p.a, p.m, p.k);
  p.b = b_by_cols ? transposed(rows_of(transposed(p.b), b_cols, p.k)) : rows_of(p.b, p.k, b_cols);
}

int64_t tiles(const MatmulArgs& p, int64_t rows, int64_t cols) {
  return ceil_div(p.m, rows) * ceil_div(p.n, cols) * p.batch;
}

// Enough parts of K to put two blocks on each multiprocessor.
int splits_for(const MatmulArgs& p, int64_t tiles, int64_t most) {
  return std::max<int64_t>(1, std::min({2 * multiprocessors() / tiles, p.k / 256, most}));
}

void multiply_halves(MatmulArgs p, const Epilogue& e) {
  Workspace workspace(p.stream);
  const int parts = 1 + e.gated;
  const bool by_cols = e.gated || e.bias || e.activation || p.b.col_stride != 1;
  conform(workspace, p, parts * p.n, by_cols, 16);
  const bool many = p.m > 64 && 4 * tiles(p, 128, 256 / parts) >= multiprocessors();
  const bool persistent = many && in_rows(p, p.c, p.n, 16) && p.n % 8 == 0;
  GemmArgs args{p, e};
  if (!persistent) args.splits = splits_for(p, tiles(p, 64, 64 / parts), 8);
  check_status((persistent ? kPersistent : kSkinny)[by_cols + e.gated](&args, p.dtype));
}

// Plain fp32 sums on the tensor cores, from three bf16 pieces of each operand.
void multiply_pieces(MatmulArgs p) {
  Workspace workspace(p.stream);
  const bool by_cols = p.b.col_stride != 1;
  conform(workspace, p, p.n, by_cols, 4);
  LinesArgs split{{}, static_cast<int32_t*>(workspace.take(4)), p.stream};
  const auto pieces_of = [&](int index, const Matrix& x, int64_t lines, int64_t width) {
    const int64_t pitch = ceil_div(width, 64) * 64;
    void* const to = workspace.take(3 * p.batch * lines * pitch * 2);
    split.operands[index] = {x.data,  to,           width,          lines,
                             p.batch, x.row_stride, x.batch_stride, pitch};
    return Matrix{to, pitch, 1, lines * pitch};
  };
  GemmArgs whole{p};
  whole.flag = split.flag;
  GemmArgs pieces = whole;
  pieces.product.a = pieces_of(0, p.a, p.m, p.k);
  pieces.product.b =
      by_cols ? transposed(pieces_of(1, transposed(p.b), p.n, p.k)) : pieces_of(1, p.b, p.k, p.n);
  check_status(speedtrap_split(&split, p.dtype));
  check_status((by_cols ? speedtrap_pieces_col : speedtrap_pieces_row)(&pieces, p.dtype));
  check_status(speedtrap_simt(&whole, p.dtype));  // It runs only if a value had no such pieces.
}

void multiply_floats(const MatmulArgs& p, const Epilogue& e) {
  Workspace workspace(p.stream);
  GemmArgs sum{p};
  MatmulArgs& q = sum.product;
  q.n *= 1 + e.gated;
  const bool pieces = q.m > 64 && q.k >= 128 && 4 * tiles(q, 256, 128) >= multiprocessors();
  sum.splits = pieces ? 1 : splits_for(q, tiles(q, 64, 64), 32);
  if (sum.splits > 1 || e.gated)
    q.c = {workspace.take(q.batch * sum.splits * q.m * q.n * 4), q.n, 1, q.m * q.n};
  pieces ? multiply_pieces(q) : check_status(speedtrap_simt(&sum, p.dtype));
  GemmArgs finish{p, e, sum.splits};
  finish.product.a = q.c;
  if (q.c.data != p.c.data || e.bias || e.activation)
    check_status(speedtrap_reduce(&finish, p.dtype));
}

}  // namespace

Matrix gathered(Workspace& workspace, const MatmulArgs& p, const Matrix& x, int64_t rows,
                int64_t cols, const int64_t* ids, int64_t from_rows) {
  const int64_t size = item_size_of(p), pitch = ceil_div(cols * size, 128) * 128 / size;
  const int64_t batch = x.batch_stride ? p.batch : 1;
  const Matrix to{workspace.take(batch * rows * pitch * size), pitch, 1,
                  batch > 1 ? rows * pitch : 0};
  const GatherArgs args{x, to, ids, ids ? from_rows : rows, rows, cols, batch, size, p.stream};
  check_status(speedtrap_gather(&args, p.dtype));
  return to;
}

void multiply(MatmulArgs p, const Epilogue& e) {
  if (p.dtype != kFp32) return multiply_halves(p, e);
  // Gated fp32 sums pass through memory, so only so many rows are done at once.
  const int64_t chunk = e.gated ? std::max<int64_t>(1, kSumsBytes / (8 * p.n)) : p.m;
  for (int64_t top = 0; top < p.m; top += chunk) {
    MatmulArgs part = p;
    part.a = from_row(p, p.a, top), part.c = from_row(p, p.c, top);
    part.m = std::min(chunk, p.m - top);
    multiply_floats(part, e);
  }
}

void multiply_to_fp32(MatmulArgs p) {
  if (p.dtype == kFp32) return multiply_floats(p, {});
  Workspace workspace(p.stream);
  conform(workspace, p, p.n, true, 16);
  const GemmArgs args{p, {}, splits_for(p, tiles(p, 64, 64), 8)};
  check_status(speedtrap_sums(&args, p.dtype));
}

}  // namespace speedtrap::api::gpu
