// One thread for each element of c, reading a row of a and a column of b from global memory.
#include "native/cuda/launch.cuh"
#include "ops/matmul/args.h"

namespace speedtrap::cuda {
namespace {

constexpr int kSide = 16;

// --8<-- [start:kernel]
template <class T>
__global__ void naive(MatmulArgs p) {
  const unsigned across = ceil_div(p.n, kSide);
  const int64_t row = int64_t{blockIdx.x / across} * kSide + threadIdx.y;
  const int64_t col = int64_t{blockIdx.x % across} * kSide + threadIdx.x;
  if (row >= p.m || col >= p.n) return;
  const T* a = static_cast<const T*>(p.a.data) + row * p.a.row_stride;
  const T* b = static_cast<const T*>(p.b.data) + col * p.b.col_stride;
  float sum = 0;
  for (int64_t k = 0; k < p.k; ++k, a += p.a.col_stride, b += p.b.row_stride)
    sum += float(*a) * float(*b);
  static_cast<T*>(p.c.data)[row * p.c.row_stride + col] = T(sum);
}
// --8<-- [end:kernel]

int run(const MatmulArgs& args) {
  const int64_t blocks = ceil_div(args.m, kSide) * ceil_div(args.n, kSide);
  if (blocks > INT32_MAX) return kUnsupported;
  return with_element(args.dtype, [&](auto element) {
    return launch<naive<decltype(element)>>({unsigned(blocks), {kSide, kSide}, args.stream}, args);
  });
}

}  // namespace
}  // namespace speedtrap::cuda

SPEEDTRAP_KERNEL(const speedtrap::MatmulArgs* args) { return speedtrap::cuda::run(*args); }
