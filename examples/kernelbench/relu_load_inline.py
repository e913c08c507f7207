"""A solution to problems/1_ReLU.py in CUDA, built by `load_inline`."""

from torch import nn
from torch.utils.cpp_extension import load_inline

DECLARATION = """
#include <ATen/core/Tensor.h>
#include <torch/csrc/utils/pybind.h>

at::Tensor relu(const at::Tensor& x);

PYBIND11_MODULE(TORCH_EXTENSION_NAME, module) { module.def("relu", &relu); }
"""

KERNEL = """
#include <ATen/core/Tensor.h>
#include <c10/cuda/CUDAStream.h>

__global__ void rectify(const float* x, float* y, int64_t count) {
  const int64_t i = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (i < count) y[i] = x[i] < 0 ? 0 : x[i];
}

at::Tensor relu(const at::Tensor& input) {
  const at::Tensor x = input.contiguous(), y = x.new_empty(x.sizes());
  rectify<<<(x.numel() + 255) / 256, 256, 0, c10::cuda::getCurrentCUDAStream()>>>(
      x.data_ptr<float>(), y.data_ptr<float>(), x.numel());
  return y;
}
"""

# With only the headers that it needs, in place of torch/extension.h, it builds much sooner.
extension = load_inline("relu", DECLARATION, KERNEL, no_implicit_headers=True)


class ModelNew(nn.Module):
    def forward(self, x):
        return extension.relu(x)
