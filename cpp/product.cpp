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

void run(Device device, MatmulArgs p, const Epilogue& epilogue, bool is_layer) {
  if (!p.m || !p.n || !p.batch) return;
  if constexpr (kWithCuda)
    if (device == Device::cuda) {
      gpu::Workspace workspace(p.stream);
      if (!p.k) use_zero(p, workspace.take_zeros(4));
      return is_layer ? gpu::layer(p, epilogue) : gpu::multiply(p, epilogue);
    }
  static const float zero = 0;
  if (!p.k) use_zero(p, &zero);
  const LinearArgs linear{p, epilogue.bias, epilogue.activation};
  check_status(epilogue.gated                        ? speedtrap_swiglu_cpu(&p)
               : epilogue.bias || epilogue.activation ? speedtrap_linear_cpu(&linear)
                                                      : speedtrap_matmul_cpu(&p));
}

}  // namespace

Matrix as_operand(Named named) {
  // On a GPU, even the stride of a dimension of size 1 has a say in the plan, as in Python.
  const Tensor& x = *named.tensor;
  if (x.device == Device::cuda && x.shape.size() == 2) return {x.data, x.strides[0], x.strides[1], 0};
  return as_rows(named);
}

MatmulArgs stacked(MatmulArgs p) {
  for (Matrix* x : {&p.a, &p.c}) {
    if (p.m == 1) x->row_stride = x->batch_stride;
    x->batch_stride = 0;
  }
  p.m *= p.batch, p.batch = 1;
  return p;
}

void multiply(Device device, MatmulArgs p) { run(device, p, {}, false); }

void layer(const Tensor& x, const Tensor& weight, const Tensor& out, const Epilogue& epilogue,
           const Options& options) {
  const MatmulArgs product{
      as_operand({"x", &x}), transposed(as_operand({"weight", &weight})), as_operand({"out", &out}),
      row_count(x), out.shape.back(), x.shape.back(), 1,
      dtype_code(x.dtype), thread_count(options), options.stream};
  run(x.device, product, epilogue, true);
}

}  // namespace speedtrap::api
