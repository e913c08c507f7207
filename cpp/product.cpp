#include "cpp/product.h"

#include "ops/linear/args.h"

extern "C" {
int speedtrap_matmul_cpu(const speedtrap::MatmulArgs*);
int speedtrap_linear_cpu(const speedtrap::LinearArgs*);
int speedtrap_swiglu_cpu(const speedtrap::MatmulArgs*);
}

namespace speedtrap::api {
namespace {

// A sum of no terms equals one of a single zero, and every kernel takes that.
void use_zero(MatmulArgs& p, const void* zero) {
  p.a = p.b = {const_cast<void*>(zero), 0, 0, 0};
  p.k = 1;
}

}  // namespace

MatmulArgs layer_product(const Tensor& x, const Tensor& weight, const Tensor& out,
                         const Options& options) {
  return {as_rows({"x", &x}), transposed(as_rows({"weight", &weight})), as_rows({"out", &out}),
          row_count(x), out.shape.back(), x.shape.back(), 1,
          dtype_code(x.dtype), thread_count(options), options.stream};
}

void multiply(Device device, MatmulArgs p, const Epilogue& epilogue) {
  if (!p.m || !p.n || !p.batch) return;
  if constexpr (kWithCuda)
    if (device == Device::cuda) {
      gpu::Workspace workspace(p.stream);
      if (!p.k) use_zero(p, workspace.take_zeros(4));
      return gpu::multiply(p, epilogue);
    }
  static const float zero = 0;
  if (!p.k) use_zero(p, &zero);
  const LinearArgs linear{p, epilogue.bias, epilogue.activation};
  check_status(epilogue.gated                        ? speedtrap_swiglu_cpu(&p)
               : epilogue.bias || epilogue.activation ? speedtrap_linear_cpu(&linear)
                                                      : speedtrap_matmul_cpu(&p));
}

}  // namespace speedtrap::api
