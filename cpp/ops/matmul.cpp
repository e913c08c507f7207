#include "speedtrap/matmul.h"

#include "cpp/product.h"

void speedtrap::v1::matmul(const Tensor& a, const Tensor& b, const Tensor& out,
                           const Options& options) {
  using namespace api;
  check_call(kMatmulShapes, {&a, &b, &out});
  check_dims({"a", &a}, 2, 3), check_dims({"b", &b}, 2, 3);
  const auto batch_of = [](const Tensor& x) { return x.shape.size() == 3 ? x.shape[0] : 1; };
  const int64_t m = a.shape.end()[-2], k = a.shape.back(), n = b.shape.back();
  const bool on_gpu = a.device == Device::cuda;  // See as_operand.
  const auto matrix = [&](const Tensor& x) {
    const int64_t col_stride = x.shape.back() > 1 || on_gpu ? x.strides.back() : 1;
    return Matrix{x.data, x.strides.end()[-2], col_stride, batch_of(x) > 1 ? x.strides[0] : 0};
  };
  MatmulArgs p{matrix(a), matrix(b), matrix(out), m, n, k, batch_of(out), dtype_code(a.dtype),
               thread_count(options), options.stream};
  // Matrices that share b are one tall matrix, once their rows are evenly spaced.
  const auto even = [&](const Matrix& x) { return m == 1 || x.batch_stride == m * x.row_stride; };
  if (b.shape.size() == 2 && p.batch > 1 && m && n && k && even(p.c)) {
    if (even(p.a)) return multiply(a.device, stacked(p));
    if constexpr (kWithCuda)
      if (on_gpu) return gpu::multiply_stacked(p);
  }
  multiply(a.device, p);
}
