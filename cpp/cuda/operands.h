// How matrices lie in memory, and the copies that make them readable for the tensor cores. These
// follow ops/matmul/layouts.py and ops/matmul/cuda/rewrite.py.
#pragma once

#include "cpp/product.h"

namespace speedtrap::api::gpu {

constexpr int64_t kTmaAlign = 16, kCacheLine = 128;

enum class Order { neither, row, col };

// A Matrix with its sizes.
struct Operand {
  Matrix matrix;
  int64_t rows, cols, batch, item_size;

  Operand transposed() const { return {api::transposed(matrix), cols, rows, batch, item_size}; }

  // How it lies, with lines that do not overlap and that start on `align` bytes.
  Order order(int64_t align = 1) const;

  // The order that it has, or that its copy will have.
  Order final_order() const;

  // Whether it is read in place, with lines that start between cache lines.
  bool straddles() const;
};

inline Operand a_of(const MatmulArgs& p) { return {p.a, p.m, p.k, p.batch, item_size_of(p)}; }
inline Operand b_of(const MatmulArgs& p, bool gated = false) {
  return {p.b, p.k, gated ? 2 * p.n : p.n, p.batch, item_size_of(p)};
}

// Room for that many matrices of x's size, with contiguous rows that start on `align` bytes.
Operand empty_like(Workspace& workspace, Operand x, int64_t planes, int64_t align);

// Copies that many matrices of x. With `ids`, row i of the target becomes row ids[i] of the
// `from_rows` that x has.
void gather(const Operand& x, const Matrix& target, int64_t planes, void* stream,
            const int64_t* ids = nullptr, int64_t from_rows = 0);

// Both steps. An x that is broadcast over the batch is copied once.
Operand gathered(Workspace& workspace, const Operand& x, int64_t align,
                 const int64_t* ids = nullptr, int64_t from_rows = 0);

// x, or a copy of it, that is row-major and whose transpose is column-major.
Operand row_major(Workspace& workspace, const Operand& x);

// Replaces a and b, where that is wanted, with copies whose lines start on cache lines.
void realign(Workspace& workspace, Operand& a, bool copy_a, Operand& b, bool copy_b);

// Replaces fp32 a and b with three planes of bf16 pieces each. Returns the flag of split.cu.
int32_t* split(Workspace& workspace, Operand& a, Operand& b);

}  // namespace speedtrap::api::gpu
