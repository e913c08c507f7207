#include "speedtrap/matmul.h"

#include "cpp/product.h"

void speedtrap::v1::matmul(const Tensor& a, const Tensor& b, const Tensor& out,
                           const Options& options) {
  using namespace api;
  const Named left{"a", &a}, right{"b", &b}, to{"out", &out};
  check_alike({left, right, to});
  check_dims(left, 2, 3), check_dims(right, 2, 3);
  const auto batch_of = [](const Tensor& x) { return x.shape.size() == 3 ? x.shape[0] : 1; };
  const int64_t m = a.shape.end()[-2], k = a.shape.back(), n = b.shape.back();
  const int64_t batch = batch_of(a) == 1 ? batch_of(b) : batch_of(a);
  if (b.shape.end()[-2] != k || (batch_of(b) != 1 && batch_of(b) != batch))
    invalid("a has shape " + describe(a.shape) + ", which does not fit b's " + describe(b.shape));
  const bool batched = a.shape.size() == 3 || b.shape.size() == 3;
  check_output(to, batched ? Shape{batch, m, n} : Shape{m, n}, {left, right});

  const auto matrix = [&](const Tensor& x) {
    const int64_t col_stride = x.shape.back() > 1 ? x.strides.back() : 1;
    return Matrix{x.data, x.strides.end()[-2], col_stride, batch_of(x) > 1 ? x.strides[0] : 0};
  };
  multiply(a.device, {matrix(a), matrix(b), matrix(out), m, n, k, batch, dtype_code(a.dtype),
                      thread_count(options), options.stream});
}
