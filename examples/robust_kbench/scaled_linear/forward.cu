// One warp for each output.
#include <ATen/core/Tensor.h>
#include <c10/cuda/CUDAStream.h>
#include <torch/csrc/utils/pybind.h>

__global__ void scaled_linear(const float* x, const float* weight, const float* scale, float* y,
                              int outputs, int features) {
  const int64_t row = blockIdx.x / outputs, col = blockIdx.x % outputs;
  float sum = 0;
  for (int i = threadIdx.x; i < features; i += 32)
    sum += x[row * features + i] * weight[col * features + i];
  for (int step = 16; step; step /= 2) sum += __shfl_xor_sync(~0u, sum, step);
  if (threadIdx.x == 0) y[blockIdx.x] = sum * scale[col];
}

at::Tensor forward(const at::Tensor& x, const at::Tensor& weight, const at::Tensor& scale) {
  const at::Tensor y = x.new_empty({x.size(0), weight.size(0)});
  scaled_linear<<<y.numel(), 32, 0, c10::cuda::getCurrentCUDAStream()>>>(
      x.data_ptr<float>(), weight.data_ptr<float>(), scale.data_ptr<float>(), y.data_ptr<float>(),
      weight.size(0), weight.size(1));
  return y;
}

PYBIND11_MODULE(TORCH_EXTENSION_NAME, module) { module.def("forward", &forward); }
