// The product behind matmul, linear, swiglu, embed_matmul and large RNN cells.
#pragma once

#include "cpp/arguments.h"
#include "cpp/runtime.h"
#include "cpp/shapes.h"
#include "ops/matmul/cuda/gemm_args.h"

namespace speedtrap::api {

// x @ weight.T into out, for tensors that have passed check_call.
MatmulArgs layer_product(const Tensor& x, const Tensor& weight, const Tensor& out,
                         const Options& options);

// c = epilogue(a @ b). Any size may be zero.
void multiply(Device device, MatmulArgs product, const Epilogue& epilogue = {});

namespace gpu {

// The same, for sizes that are not zero.
void multiply(MatmulArgs product, const Epilogue& epilogue);
// c = a @ b, where c is fp32 whatever the dtype of a and b.
void multiply_to_fp32(MatmulArgs product);

// A copy of the `rows` x `cols` matrices of x, with contiguous rows that start on 128 bytes. With
// `ids`, row i of the copy is row ids[i] of the `from_rows` that x has.
Matrix gathered(Workspace& workspace, const MatmulArgs& product, const Matrix& x, int64_t rows,
                int64_t cols, const int64_t* ids = nullptr, int64_t from_rows = 0);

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
