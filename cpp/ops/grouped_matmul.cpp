#include "speedtrap/grouped_matmul.h"

#include "cpp/product.h"
#include "ops/grouped_matmul/args.h"

extern "C" int speedtrap_grouped_matmul_cpu(const speedtrap::GroupedMatmulArgs*);

void speedtrap::v1::grouped_matmul(const Tensor& x, const Tensor& weights, const Tensor& ends,
                                   const Tensor& out, const Options& options) {
  using namespace api;
  check_call(kGroupedMatmulShapes, {&x, &weights, &ends, &out}, InPlace::refused, Dtype::int32);
  check_contiguous({"ends", &ends});
  const bool on_gpu = x.device == Device::cuda;
  if (on_gpu && x.dtype == Dtype::fp32) unsupported("on a GPU, grouped_matmul takes fp16 and bf16");

  const Matrix b{weights.data, weights.strides[1], weights.strides[2], weights.strides[0]};
  GroupedMatmulArgs args{{as_operand({"x", &x}), b, as_rows({"out", &out}), x.shape[0], out.shape[1],
                          x.shape[1], ends.elements(), dtype_code(x.dtype), thread_count(options),
                          options.stream},
                         static_cast<const int32_t*>(ends.data)};
  MatmulArgs& p = args.product;
  for (int64_t g = 0; g < p.batch && !on_gpu; ++g)
    if (args.ends[g] < (g ? args.ends[g - 1] : 0) || args.ends[g] > p.m)
      invalid("ends must not fall, or pass the " + std::to_string(p.m) + " rows of x");

  if (!p.m || !p.n || !p.k || !p.batch) {
    p.k = 0, p.batch = 1;  // Sums of no terms are zeros.
    return multiply(x.device, p);
  }
  if constexpr (kWithCuda)
    if (on_gpu) return gpu::multiply_groups(args);
  check_status(speedtrap_grouped_matmul_cpu(&args));
}
