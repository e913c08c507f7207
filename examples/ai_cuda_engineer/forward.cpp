// A solution to leaky_relu.py for the CPU. A .cu file is built and called in the same way.
#include <ATen/core/Tensor.h>
#include <torch/csrc/utils/pybind.h>

at::Tensor forward(const at::Tensor& input, float slope) {
  const at::Tensor x = input.contiguous(), y = x.new_empty(x.sizes());
  const float* in = x.data_ptr<float>();
  float* out = y.data_ptr<float>();
  for (int64_t i = 0, count = x.numel(); i < count; ++i) out[i] = in[i] < 0 ? in[i] * slope : in[i];
  return y;
}

PYBIND11_MODULE(TORCH_EXTENSION_NAME, module) { module.def("forward", &forward); }
