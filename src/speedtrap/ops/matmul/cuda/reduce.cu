// Adds up the fp32 partial sums of a split K in a fixed order, and applies the epilogue.
// product.a holds `splits` planes for each item of the batch. It may be c itself if there is one.
#include "native/cuda/dependent_launch.cuh"
#include "ops/matmul/cuda/epilogue.cuh"

namespace speedtrap::cuda {
namespace {

using Out = DTYPE;
constexpr int kThreads = 256;

template <int Width, class T>
struct alignas(Width * sizeof(T)) Run {
  T values[Width];
};

template <int Width>
SPEEDTRAP_DEVICE Run<Width, float> total(const float* first, int splits, int64_t stride) {
  Run<Width, float> sum{};
#pragma unroll 16
  for (int i = 0; i < splits; ++i) {
    const auto part = *reinterpret_cast<const Run<Width, float>*>(first + i * stride);
#pragma unroll
    for (int j = 0; j < Width; ++j) sum.values[j] += part.values[j];
  }
  return sum;
}

// A thread takes `Width` neighbouring elements.
template <int Width>
SPEEDTRAP_DEVICE void reduce(const GemmArgs& args) {
  const MatmulArgs& p = args.product;
  admit_next_kernel();
  const unsigned across = p.n / Width, index = blockIdx.x * kThreads + threadIdx.x;
  const int row = index / across, col = index % across * Width;
  wait_for_earlier_kernels();
  if (row >= p.m) return;
  for (int64_t item = blockIdx.y; item < p.batch; item += gridDim.y) {
    const float* from = static_cast<const float*>(p.a.data) +
                        item * args.splits * p.a.batch_stride + row * p.a.row_stride + col;
    const auto left = total<Width>(from, args.splits, p.a.batch_stride);
    const auto right = total<Width>(from + p.n, args.epilogue.gated * args.splits, p.a.batch_stride);
    Run<Width, Out> result;
#pragma unroll
    for (int j = 0; j < Width; ++j)
      result.values[j] =
          finish_element<Out>(args.epilogue, row, col + j, left.values[j], right.values[j]);
    Out* to = static_cast<Out*>(p.c.data) + item * p.c.batch_stride + row * p.c.row_stride + col;
    *reinterpret_cast<Run<Width, Out>*>(to) = result;
  }
}

}  // namespace

extern "C" __global__ void __launch_bounds__(kThreads, 3) speedtrap_gemm_reduce_1(const GemmArgs args) {
  reduce<1>(args);
}

extern "C" __global__ void __launch_bounds__(kThreads, 3) speedtrap_gemm_reduce_4(const GemmArgs args) {
  reduce<4>(args);
}

}  // namespace speedtrap::cuda
