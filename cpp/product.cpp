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

MatmulArgs layer_product(const Tensor& x, const Tensor& weight, const Tensor& out, int parts,
                         const Options& options) {
  const Named in{"x", &x}, matrix{"weight", &weight}, to{"out", &out};
  check_alike({in, matrix, to});
  check_dims(in, 1), check_dims(matrix, 2, 2);
  if (weight.shape[0] % parts) invalid("weight must hold gate rows, then as many up rows");
  const int64_t n = weight.shape[0] / parts, k = x.shape.back();
  check_shape(matrix, {parts * n, k});
  check_output(to, with_last(x.shape, n), {in, matrix});
  return {as_rows(in), transposed(as_rows(matrix)), as_rows(to), row_count(x), n, k, 1,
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
