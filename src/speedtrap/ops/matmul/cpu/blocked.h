// A packed, blocked, threaded matmul. Slabs of both operands are copied into fp32 panels in the
// order that the register tile reads them, which also absorbs every stride and element type.
#pragma once

#include <algorithm>
#include <memory>
#include <new>

#include "native/cpu/element.h"
#include "native/cpu/isa.h"
#include "ops/matmul/args.h"

namespace speedtrap::cpu::gemm {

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

enum Slot { kPanels, kSums, kOther };

// Memory that a calling thread keeps between calls: fresh pages cost more than the packing does.
template <Slot>
float* scratch(size_t floats) {
  thread_local std::unique_ptr<float[]> memory;
  thread_local size_t capacity = 0;
  if (capacity < floats) {
    memory.reset(new (std::nothrow) float[floats + 16]);
    capacity = memory ? floats : 0;
  }
  return reinterpret_cast<float*>((reinterpret_cast<uintptr_t>(memory.get()) + 63) / 64 * 64);
}

// A part of C: `rows` x `cols` elements from (top, left).
struct Slab {
  int64_t top, left, rows, cols;
};

// Where a slab's fp32 sums are kept.
struct Sums {
  float* data;
  int64_t stride;
};

template <class T>
T* element(const Matrix& x, int64_t row, int64_t col) {
  return static_cast<T*>(x.data) + row * x.row_stride + col * x.col_stride;
}

// Sums one slab over all of K. `finish(i, first, end)` is called, in parallel and while they are
// still in cache, for each stretch of row i of the slab whose sums are complete.
template <class Isa, class T, class Finish>
int sum_slab(const MatmulArgs& p, Slab slab, Sums sums, Finish finish) {
  using Tile = RegisterTile<Isa::lanes>;
  constexpr int R = Tile::kRows, C = Tile::kCols;
  const int64_t rows = slab.rows, cols = slab.cols;
  const int64_t a_panels = ceil_div(rows, R), b_panels = ceil_div(cols, C);
  const int64_t step = ceil_div(p.k, ceil_div(p.k, kSlabDepth));

  float* const b_packed = scratch<kPanels>((a_panels * R + b_panels * C) * step);
  if (!b_packed || !sums.data) return kOutOfMemory;
  float* const a_packed = b_packed + b_panels * C * step;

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
        pack<C>(b_packed + j * depth, element<T>(p.b, k, slab.left + j),
                std::min<int64_t>(C, cols - j), p.b.col_stride, depth, p.b.row_stride);
      });
#pragma omp for schedule(static)
    for (int64_t i = 0; i < rows; i += R)
      Isa::run([&] {
        pack<R>(a_packed + i * depth, element<T>(p.a, slab.top + i, k),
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
                           sums.data + i * sums.stride + j, sums.stride,
                           std::min<int64_t>(R, rows - i), std::min<int64_t>(C, cols - j), k > 0);
        if (k + depth == p.k)
          for (int64_t i = top; i < bottom; ++i) finish(i, left, right);
      });
  }
  return kOk;
}

// Writes `epilogue(sum, i, j)` to each element of a slab of C; i and j count within the slab.
template <class Isa, class T, class Epilogue>
int multiply_slab(const MatmulArgs& p, Slab slab, Epilogue epilogue) {
  T* const c = element<T>(p.c, slab.top, slab.left);
  const Sums sums = std::is_same_v<T, float>
                        ? Sums{reinterpret_cast<float*>(c), p.c.row_stride}
                        : Sums{scratch<kSums>(slab.rows * slab.cols), slab.cols};
  return sum_slab<Isa, T>(p, slab, sums, [&](int64_t i, int64_t first, int64_t end) {
    T* const to = c + i * p.c.row_stride;
    const float* const from = std::is_same_v<T, float> ? reinterpret_cast<float*>(to)
                                                       : sums.data + i * sums.stride;
    for (int64_t j = first; j < end; ++j) to[j] = T(epilogue(from[j], i, j));
  });
}

// Calls `body(isa, element, slab)` for each slab of one matrix, until one fails.
template <class Body>
int for_each_slab(const MatmulArgs& p, Body body) {
  return with_element(p.dtype, [&](auto element) {
    return with_widest_isa([&](auto isa) -> int {
      for (int64_t i = 0; i < p.m; i += kSlabEdge)
        for (int64_t j = 0; j < p.n; j += kSlabEdge) {
          const Slab slab{i, j, std::min(kSlabEdge, p.m - i), std::min(kSlabEdge, p.n - j)};
          if (int status = body(isa, element, slab)) return status;
        }
      return kOk;
    });
  });
}

// c = a @ b, for each matrix of the batch.
inline int multiply(const MatmulArgs& args) {
  MatmulArgs p = args;
  for (int64_t item = 0; item < args.batch; ++item) {
    const int status = for_each_slab(p, [&](auto isa, auto element, Slab slab) {
      return multiply_slab<decltype(isa), decltype(element)>(
          p, slab, [](float sum, int64_t, int64_t) { return sum; });
    });
    if (status) return status;
    for (Matrix* x : {&p.a, &p.b, &p.c})
      x->data = static_cast<char*>(x->data) + x->batch_stride * (p.dtype == kFp32 ? 4 : 2);
  }
  return kOk;
}

}  // namespace speedtrap::cpu::gemm
