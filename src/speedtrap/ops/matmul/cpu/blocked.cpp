// A packed, blocked, threaded matmul. Slabs of both operands are copied into fp32 panels in the
// order that the register tile reads them, which also absorbs every stride and element type.
#include <algorithm>
#include <memory>
#include <new>

#include "native/cpu/element.h"
#include "native/cpu/isa.h"
#include "ops/matmul/args.h"

namespace speedtrap::cpu {
namespace {

constexpr int64_t kSlabDepth = 384;   // Columns of a panel: one of A stays in L1.
constexpr int64_t kSlabEdge = 1536;   // Rows and columns of C worked on at a time.
constexpr int64_t kTaskRows = 96;     // A thread's task: its panels of B stay in L2.
constexpr int64_t kTaskCols = 256;
constexpr int64_t kThreadFlops = 1 << 19;  // Less than this is not worth waking a thread for.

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

// Memory that a calling thread keeps between calls: fresh pages cost more than the packing does.
float* scratch(size_t floats) {
  thread_local std::unique_ptr<float[]> memory;
  thread_local size_t capacity = 0;
  if (capacity < floats) {
    memory.reset(new (std::nothrow) float[floats + 16]);
    capacity = memory ? floats : 0;
  }
  return reinterpret_cast<float*>((reinterpret_cast<uintptr_t>(memory.get()) + 63) / 64 * 64);
}

// One slab of C, of `rows` x `cols`, over all of K.
template <class Isa, class T>
int multiply_slab(const MatmulArgs& p, const T* a, const T* b, T* c, int64_t rows, int64_t cols) {
  using Tile = RegisterTile<Isa::lanes>;
  constexpr int R = Tile::kRows, C = Tile::kCols;
  constexpr bool in_place = std::is_same_v<T, float>;  // Else sums stay in fp32 until the end.
  const int64_t a_panels = ceil_div(rows, R), b_panels = ceil_div(cols, C);
  const int64_t step = ceil_div(p.k, ceil_div(p.k, kSlabDepth));

  float* const b_packed = scratch((a_panels * R + b_panels * C) * step + !in_place * rows * cols);
  if (!b_packed) return kOutOfMemory;
  float* const a_packed = b_packed + b_panels * C * step;
  float* const sums = in_place ? reinterpret_cast<float*>(c) : a_packed + a_panels * R * step;
  const int64_t stride = in_place ? p.c.row_stride : cols;

  const int threads = std::clamp<int64_t>(rows * cols * p.k / kThreadFlops, 1, p.threads);
  const int64_t row_tasks = ceil_div(rows, kTaskRows);
  const int64_t task_cols = row_tasks * ceil_div(cols, kTaskCols) < 4 * threads ? C : kTaskCols;
  const int64_t tasks = row_tasks * ceil_div(cols, task_cols);

#pragma omp parallel num_threads(threads)
  for (int64_t k = 0; k < p.k; k += step) {
    const int64_t depth = std::min(step, p.k - k);
#pragma omp for schedule(static) nowait
    for (int64_t j = 0; j < cols; j += C)
      Isa::run([&] {
        pack<C>(b_packed + j * depth, b + k * p.b.row_stride + j * p.b.col_stride,
                std::min<int64_t>(C, cols - j), p.b.col_stride, depth, p.b.row_stride);
      });
#pragma omp for schedule(static)
    for (int64_t i = 0; i < rows; i += R)
      Isa::run([&] {
        pack<R>(a_packed + i * depth, a + i * p.a.row_stride + k * p.a.col_stride,
                std::min<int64_t>(R, rows - i), p.a.row_stride, depth, p.a.col_stride);
      });
#pragma omp for schedule(guided)
    for (int64_t task = 0; task < tasks; ++task)
      Isa::run([&] {
        const int64_t top = task % row_tasks * kTaskRows, bottom = std::min(top + kTaskRows, rows);
        const int64_t left = task / row_tasks * task_cols, right = std::min(left + task_cols, cols);
        for (int64_t i = top; i < bottom; i += R)
          for (int64_t j = left; j < right; j += C)
            Tile::multiply(a_packed + i * depth, b_packed + j * depth, depth,
                           sums + i * stride + j, stride, std::min<int64_t>(R, rows - i),
                           std::min<int64_t>(C, cols - j), k > 0);
        if (in_place || k + depth < p.k) return;
        for (int64_t i = top; i < bottom; ++i)
          for (int64_t j = left; j < right; ++j) c[i * p.c.row_stride + j] = T(sums[i * stride + j]);
      });
  }
  return kOk;
}

template <class Isa, class T>
int multiply(const MatmulArgs& p) {
  for (int64_t item = 0; item < p.batch; ++item) {
    const auto at = [&](const Matrix& x, int64_t row, int64_t col) {
      return static_cast<T*>(x.data) + item * x.batch_stride + row * x.row_stride +
             col * x.col_stride;
    };
    for (int64_t i = 0; i < p.m; i += kSlabEdge)
      for (int64_t j = 0; j < p.n; j += kSlabEdge)
        if (int status = multiply_slab<Isa>(p, at(p.a, i, 0), at(p.b, 0, j), at(p.c, i, j),
                                            std::min(kSlabEdge, p.m - i),
                                            std::min(kSlabEdge, p.n - j)))
          return status;
  }
  return kOk;
}

}  // namespace
}  // namespace speedtrap::cpu

SPEEDTRAP_KERNEL(const speedtrap::MatmulArgs* args) {
  using namespace speedtrap::cpu;
  return with_element(args->dtype, [&](auto element) {
    using T = decltype(element);
    return with_widest_isa([&](auto isa) { return multiply<decltype(isa), T>(*args); });
  });
}
