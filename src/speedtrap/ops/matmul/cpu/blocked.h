// A packed, blocked, threaded matmul. Slabs of both operands are copied into fp32 panels in the
// order that the register tile reads them, which also absorbs every stride and element type.
#pragma once

#include <algorithm>
#include <memory>
#include <new>

#include "native/cpu/element.h"
#include "native/cpu/simd.h"
#include "ops/matmul/args.h"
#include "ops/matmul/cpu/panels.h"

namespace speedtrap::cpu::gemm {

constexpr int64_t kSlabDepth = 384;   // Columns of a panel: one of A stays in L1.
constexpr int64_t kSlabEdge = 1536;   // Rows and columns of C worked on at a time.
constexpr int64_t kTaskRows = 96;     // A thread's task: its panels of B stay in L2.
constexpr int64_t kTaskCols = 256;
constexpr int64_t kThreadFlops = 1 << 19;  // Less than this is not worth waking a thread for.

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

inline bool lies_along_k(const MatmulArgs& p) { return p.a.col_stride == 1 && p.b.row_stride == 1; }

// With few rows, packing b would cost more than the products do. So b is read where it lies,
// a task's columns at a time, along whichever of its directions is contiguous.
template <class Isa, class T, class Finish>
void sum_few_rows(const MatmulArgs& p, Slab slab, Sums sums, Finish finish) {
  using S = Simd<Isa::lanes>;
  const bool along_k = lies_along_k(p);
  const int threads = std::clamp<int64_t>(8 * slab.cols * p.k / kThreadFlops, 1, p.threads);
  const int64_t width = along_k ? 16 : ceil_div(slab.cols, 16 * threads) * 16;
#pragma omp parallel for num_threads(threads) schedule(static)
  for (int64_t left = 0; left < slab.cols; left += width)
    Isa::run([&] {
      const int64_t right = std::min(left + width, slab.cols);
      for (int64_t j = left; j < right && along_k; ++j)
        for (int64_t i = 0; i < slab.rows; ++i) {
          const T *a = element<T>(p.a, slab.top + i, 0), *b = element<T>(p.b, 0, slab.left + j);
          sums.data[i * sums.stride + j] = S::sum(p.k, [&](int64_t k, auto count) {
            return S::load(a + k, count) * S::load(b + k, count);
          });
        }
      for (int64_t k = 0; k < p.k && !along_k; k += 16)
        for (int64_t i = 0; i < slab.rows; ++i) {
          const int depth = std::min<int64_t>(16, p.k - k);
          const T* const b = element<T>(p.b, k, slab.left + left);
          float a[16], *const to = sums.data + i * sums.stride + left;
          for (int d = 0; d < depth; ++d) a[d] = float(*element<T>(p.a, slab.top + i, k + d));
          S::each(right - left, [&](int64_t j, auto count) {
            typename S::Floats sum = {};
            for (int d = 0; d < depth; ++d) sum += a[d] * S::load(b + d * p.b.row_stride + j, count);
            S::store(to + j, count, k ? sum + S::load(to + j, count) : sum);
          });
        }
      for (int64_t i = 0; i < slab.rows; ++i) finish(i, left, right);
    });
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

#ifndef BATCH_INVARIANT  // Below, the order of an element's sum depends on k alone.
  const int64_t few = lies_along_k(p) ? 12 : p.b.col_stride == 1 ? 4 : 0;
  if (rows <= few && sums.data) return sum_few_rows<Isa, T>(p, slab, sums, finish), kOk;
#endif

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

// Writes `epilogue(sums, i, j, count)` to each vector of a slab of C: `count` sums of row i from
// column j, as Simd::each gives them. i and j count within the slab.
template <class Isa, class T, class Epilogue>
int multiply_slab(const MatmulArgs& p, Slab slab, Epilogue epilogue) {
  using S = Simd<Isa::lanes>;
  T* const c = element<T>(p.c, slab.top, slab.left);
  const Sums sums = std::is_same_v<T, float>
                        ? Sums{reinterpret_cast<float*>(c), p.c.row_stride}
                        : Sums{scratch<kSums>(slab.rows * slab.cols), slab.cols};
  return sum_slab<Isa, T>(p, slab, sums, [&](int64_t i, int64_t first, int64_t end) {
    T* const to = c + i * p.c.row_stride;
    const float* const from = sums.data + i * sums.stride;
    S::each(end - first, [&](int64_t step, auto count) {
      const int64_t j = first + step;
      S::store(to + j, count, epilogue(S::load(from + j, count), i, j, count));
    });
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
          p, slab, [](const auto& sums, auto...) { return sums; });
    });
    if (status) return status;
    for (Matrix* x : {&p.a, &p.b, &p.c})
      x->data = static_cast<char*>(x->data) + x->batch_stride * (p.dtype == kFp32 ? 4 : 2);
  }
  return kOk;
}

}  // namespace speedtrap::cpu::gemm
