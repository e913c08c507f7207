// The product behind matmul, linear, swiglu, embed_matmul and large RNN cells.
#pragma once

#include "cpp/arguments.h"
#include "cpp/runtime.h"
#include "cpp/shapes.h"
#include "ops/grouped_matmul/args.h"
#include "ops/matmul/cuda/gemm_args.h"

namespace speedtrap::api {

// The rows of x as an operand of a product. They must be evenly spaced.
Matrix as_operand(Named x);

// The batch as one product. The rows of a and of c are evenly spaced, and all share b.
MatmulArgs stacked(MatmulArgs product);

// c = a @ b. Any size may be zero.
void multiply(Device device, MatmulArgs product);

// out = epilogue(x @ weight.T), for tensors that have passed check_call.
void layer(const Tensor& x, const Tensor& weight, const Tensor& out, const Epilogue& epilogue,
           const Options& options);

// For sizes that are not zero.
namespace gpu {

// c = epilogue(a @ b). A gated b is column-major.
void multiply(const MatmulArgs& product, const Epilogue& epilogue);
// c = a @ b, where c is fp32 whatever the dtype of a and b.
void multiply_to_fp32(const MatmulArgs& product);
// c = a @ b, for a batch that can be `stacked` once a is copied.
void multiply_stacked(MatmulArgs product);
// As `multiply`, for the operands of linear or swiglu in any layout.
void layer(MatmulArgs product, const Epilogue& epilogue);
// For fp16 and bf16.
void multiply_groups(GroupedMatmulArgs args);
// c = a[ids] @ b.
void embed(const MatmulArgs& product, const int64_t* ids, int64_t table_rows);

}  // namespace gpu

inline int64_t item_size_of(const MatmulArgs& p) { return p.dtype == kFp32 ? 4 : 2; }

// x from this row on.
inline Matrix from_row(const MatmulArgs& p, Matrix x, int64_t row) {
  x.data = static_cast<char*>(x.data) + row * x.row_stride * item_size_of(p);
  return x;
}

inline Matrix transposed(const Matrix& x) {
  return {x.data, x.col_stride, x.row_stride, x.batch_stride};
}

}  // namespace speedtrap::api
