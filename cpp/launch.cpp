#include "cpp/launch.h"

#include <algorithm>

namespace speedtrap::api {
namespace {

// The input, unless the output is that very tensor: such ops can work in place.
Named unless_same(Named x, const Tensor& out) {
  const Tensor& in = *x.tensor;
  const bool same = in.data == out.data && in.shape == out.shape && in.strides == out.strides;
  return {x.name, same ? nullptr : x.tensor};
}

// The size and stride of x's dimension `d` from the last. One that broadcasts has stride 0.
std::pair<int64_t, int64_t> from_last(const Tensor& x, size_t d) {
  if (d >= x.shape.size() || x.shape.rbegin()[d] == 1) return {1, 0};
  return {x.shape.rbegin()[d], x.strides.rbegin()[d]};
}

}  // namespace

BinaryArgs binary_args(const Tensor& a, const Tensor& b, const Tensor& out,
                       const Options& options) {
  const Named left{"a", &a}, right{"b", &b}, to{"out", &out};
  check_alike({left, right, to});
  BinaryArgs args{a.data,
                  b.data,
                  out.data,
                  out.elements(),
                  options.stream,
                  dtype_code(a.dtype),
                  thread_count(options),
                  0,
                  {}};
  Shape shape(std::max(a.shape.size(), b.shape.size()));
  for (size_t d = 0; d < shape.size(); ++d) {
    const auto [a_size, a_stride] = from_last(a, d);
    const auto [b_size, b_stride] = from_last(b, d);
    if (a_size != b_size && a_size != 1 && b_size != 1)
      invalid("b has shape " + describe(b.shape) + ", which does not broadcast with that of a, " +
              describe(a.shape));
    const int64_t size = shape.rbegin()[d] = a_size == 1 ? b_size : a_size;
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
  check_output(to, shape, {unless_same(left, out), unless_same(right, out)}), check_contiguous(to);
  if (args.dims == 1 && args.axes[0].a_stride == 1 && args.axes[0].b_stride == 1) args.dims = 0;
  return args;
}

int64_t row_stride(Named x) {
  const Matrix rows = as_rows(x);
  if (x.tensor->elements() && rows.col_stride != 1)
    unsupported(std::string(x.name) + " must have contiguous rows");
  return rows.row_stride;
}

RowArgs row_args(const Tensor& x, const Tensor& out, const Options& options) {
  const Named in{"x", &x}, to{"out", &out};
  check_alike({in, to}), check_dims(in, 1);
  check_output(to, x.shape, {unless_same(in, out)}), check_contiguous(to);
  return {x.data,         out.data,       row_count(x),        x.shape.back(),
          row_stride(in), options.stream, dtype_code(x.dtype), thread_count(options)};
}

}  // namespace speedtrap::api
