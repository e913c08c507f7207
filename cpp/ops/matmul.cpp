#include "speedtrap/matmul.h"

#include "cpp/product.h"

void speedtrap::v1::matmul(const Tensor& a, const Tensor& b, const Tensor& out,
                           const Options& options) {
  using namespace api;
  check_call(kMatmulShapes, {&a, &b, &out});
  check_dims({"a", &a}, 2, 3), check_dims({"b", &b}, 2, 3);
  const auto batch_of = [](const Tensor& x) { return x.shape.size() == 3 ? x.shape[0] : 1; };
  const int64_t m = a.shape.end()[-2], k = a.shape.back(), n = b.shape.back();
  const auto matrix = [&](const Tensor& x) {
    const int64_t col_stride = x.shape.back() > 1 ? x.strides.back() : 1;
    return Matrix{x.data, x.strides.end()[-2], col_stride, batch_of(x) > 1 ? x.strides[0] : 0};
  };
  multiply(a.device, {matrix(a), matrix(b), matrix(out), m, n, k, batch_of(out), dtype_code(a.dtype),
                      thread_count(options), options.stream});
}
