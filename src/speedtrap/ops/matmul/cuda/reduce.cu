// Adds up the fp32 partial sums of a split K in a fixed order, and applies the epilogue.
// product.a holds `splits` planes for each item of the batch. It may be c itself if there is one.
#include <algorithm>

#include "native/cuda/launch.cuh"
#include "ops/matmul/cuda/epilogue.cuh"

namespace speedtrap::cuda {
namespace {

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

template <class Out, int Width>
__global__ void __launch_bounds__(kThreads, 3) gemm_reduce(const GemmArgs args) {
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

template <class Out, int Width>
int run(const GemmArgs& args) {
  const MatmulArgs& p = args.product;
  if (p.m * p.n / Width >= int64_t{1} << 32) return kUnsupported;
  const dim3 grid(ceil_div(p.m * p.n / Width, kThreads), std::min<int64_t>(p.batch, 65535));
  return launch<gemm_reduce<Out, Width>>({grid, kThreads, p.stream, 0, 1, true}, args);
}

}  // namespace
}  // namespace speedtrap::cuda

SPEEDTRAP_KERNEL(const speedtrap::GemmArgs* args) {
  using namespace speedtrap::cuda;
  const auto& p = args->product;
  // Elements get a thread each as long as those all run at once.
  const bool wide =
      p.m * p.n > 3 * kThreads * multiprocessors() &&
      (reinterpret_cast<uintptr_t>(p.a.data) | reinterpret_cast<uintptr_t>(p.c.data)) % 16 == 0 &&
      (p.n | p.a.row_stride | p.a.batch_stride | p.c.row_stride | p.c.batch_stride) % 4 == 0;
  return with_element(p.dtype, [&](auto out) {
    return wide ? run<decltype(out), 4>(*args) : run<decltype(out), 1>(*args);
  });
}
