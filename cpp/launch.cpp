#include "cpp/launch.h"

namespace speedtrap::api {
namespace {

// The stride of x's dimension `d` from the last; 0 if that broadcasts.
int64_t stride_from_last(const Tensor& x, size_t d) {
  return d >= x.shape.size() || x.shape.rbegin()[d] == 1 ? 0 : x.strides.rbegin()[d];
}

}  // namespace

BinaryArgs binary_args(const Tensor& a, const Tensor& b, const Tensor& out,
                       const Options& options) {
  check_contiguous({"out", &out});
  BinaryArgs args{a.data,
                  b.data,
                  out.data,
                  out.elements(),
                  options.stream,
                  dtype_code(a.dtype),
                  thread_count(options),
                  0,
                  {}};
  for (size_t d = 0; d < out.shape.size(); ++d) {
    const int64_t size = out.shape.rbegin()[d];
    const int64_t a_stride = stride_from_last(a, d), b_stride = stride_from_last(b, d);
    if (size == 1) continue;
    BinaryArgs::Axis* const inner = args.dims ? &args.axes[args.dims - 1] : nullptr;
    if (inner && a_stride == inner->size * inner->a_stride &&
        b_stride == inner->size * inner->b_stride)
      inner->size *= size;
    else if (args.dims < kMostDims)
      args.axes[args.dims++] = {size, a_stride, b_stride};
    else
      unsupported("a and b have more than 8 dimensions that cannot be merged");
  }
  if (args.dims == 1 && args.axes[0].a_stride == 1 && args.axes[0].b_stride == 1) args.dims = 0;
  return args;
}

int64_t row_stride(Named x) {
  const Matrix rows = as_rows(x);
  if (x.tensor->elements() && rows.col_stride != 1)
    unsupported(std::string(x.name) + " must have contiguous rows");
  return rows.row_stride;
}

RowGrid row_grid(int64_t rows, int64_t cols, std::initializer_list<const Tensor*> tensors,
                 const Options& options) {
  const Dtype dtype = (*tensors.begin())->dtype;
  uint64_t offsets = cols * item_size(dtype);
  for (const Tensor* x : tensors) {
    if (!x) continue;
    offsets |= reinterpret_cast<uintptr_t>(x->data);
    for (size_t d = 0; d + 1 < x->shape.size(); ++d)
      if (x->shape[d] > 1) offsets |= x->strides[d] * item_size(dtype);
  }
  return {rows, cols, options.stream, dtype_code(dtype), thread_count(options),
          offsets % 16 == 0, 0};
}

StridedRows strided_rows(Named x) {
  return x.tensor ? StridedRows{x.tensor->data, row_stride(x)} : StridedRows{};
}

RowArgs row_args(const Tensor& x, const Tensor& out, const Options& options) {
  const Named in{"x", &x};
  check_dims(in, 1), check_contiguous({"out", &out});
  return {x.data, out.data, row_count(x), x.shape.back(), row_stride(in), options.stream,
          dtype_code(x.dtype), thread_count(options), /*batch_invariant=*/0};
}

}  // namespace speedtrap::api
