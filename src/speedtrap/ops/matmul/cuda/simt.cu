// An fp32 GEMM on the ordinary units, for any strides. It serves products too small or too thin to
// repay splitting the operands, and operands that cannot be split: given a flag, it runs only if
// that is set. With splits > 1, c receives that many planes of partial sums for each item.
#include "native/cuda/dependent_launch.cuh"
#include "ops/matmul/cuda/operands.h"

namespace speedtrap::cuda {
namespace {

constexpr int kThreads = 256, kDepth = 32, kTileN = 64;

// `Edge` rows of A or columns of B by kDepth, fetched into registers and then put in shared memory.
template <int Edge>
struct Slab {
  using Shared = float[kDepth][Edge + 4];
  static constexpr int kEach = Edge * kDepth / kThreads;
  float values[kEach];

  // Neighbouring threads read along whichever index is contiguous.
  struct Walk {
    int edge, depth, edge_step, depth_step;
  };
  static SPEEDTRAP_DEVICE Walk walk_of(const Operand& x) {
    const int me = threadIdx.x;
    if (x.depth_stride == 1) return {me / kDepth, me % kDepth, kThreads / kDepth, 0};
    return {me % Edge, me / Edge, 0, kThreads / Edge};
  }

  SPEEDTRAP_DEVICE void fetch(const Operand& x, int64_t item, int edge, int k, int end) {
    const Walk walk = walk_of(x);
    int e = edge + walk.edge, d = k + walk.depth;
    const float* from = static_cast<const float*>(x.data) + item * x.plane_stride +
                        e * x.edge_stride + d * x.depth_stride;
    const int64_t step = walk.edge_step * x.edge_stride + walk.depth_step * x.depth_stride;
    asm volatile("" : "+l"(from), "+r"(e));  // Hoisting every address would cost too many registers.
#pragma unroll
    for (float& value : values) {
      value = e < int(x.edge) && d < end ? __ldcg(from) : 0.0f;
      e += walk.edge_step, d += walk.depth_step, from += step;
    }
  }

  SPEEDTRAP_DEVICE void put(const Operand& x, Shared& to) const {
    const Walk walk = walk_of(x);
#pragma unroll
    for (int i = 0; i < kEach; ++i)
      to[walk.depth + i * walk.depth_step][walk.edge + i * walk.edge_step] = values[i];
  }
};

// A thread holds Rows x 4 sums.
template <int Rows>
SPEEDTRAP_DEVICE void multiply(const Operand& a, const Operand& b, const Matrix& c, int64_t jobs,
                               int splits, const int32_t* flag) {
  constexpr int kTileM = 16 * Rows;
  __shared__ alignas(16) typename Slab<kTileM>::Shared shared_a;
  __shared__ alignas(16) Slab<kTileN>::Shared shared_b;
  admit_next_kernel();
  wait_for_earlier_kernels();
  if (flag && !*flag) return;
  const int rows = ceil_div(a.edge, kTileM), cols = ceil_div(b.edge, kTileN);
  const int share = ceil_div(ceil_div(a.depth, splits), kDepth) * kDepth;
  const int y = threadIdx.x / 16 * Rows, x = threadIdx.x % 16 * 4;

  for (int64_t job = blockIdx.x; job < jobs; job += gridDim.x) {
    const int row = job % rows * kTileM, col = job / rows % cols * kTileN;
    const int64_t plane = job / rows / cols, item = plane / splits;
    const int first = plane % splits * share, end = min(a.depth, int64_t{first} + share);
    float sums[Rows][4] = {};
    Slab<kTileM> next_a;
    Slab<kTileN> next_b;
    next_a.fetch(a, item, row, first, end), next_b.fetch(b, item, col, first, end);
    for (int k = first; k < end; k += kDepth) {
      __syncthreads();
      next_a.put(a, shared_a), next_b.put(b, shared_b);
      __syncthreads();
      next_a.fetch(a, item, row, k + kDepth, end), next_b.fetch(b, item, col, k + kDepth, end);
#pragma unroll 8
      for (int d = 0; d < kDepth; ++d)
#pragma unroll
        for (int i = 0; i < Rows * 4; ++i)
          sums[i / 4][i % 4] += shared_a[d][y + i / 4] * shared_b[d][x + i % 4];
    }
    float* to = static_cast<float*>(c.data) + plane * c.batch_stride;
#pragma unroll
    for (int i = 0; i < Rows * 4; ++i)
      if (row + y + i / 4 < a.edge && col + x + i % 4 < b.edge)
        to[(row + y + i / 4) * c.row_stride + col + x + i % 4] = sums[i / 4][i % 4];
  }
}

}  // namespace

#define SPEEDTRAP_SIMT(name, Rows)                                                       \
  extern "C" __global__ void __launch_bounds__(kThreads, 2)                              \
      name(const Operand a, const Operand b, const Matrix c, int64_t jobs, int splits,   \
           const int32_t* flag) {                                                        \
    multiply<Rows>(a, b, c, jobs, splits, flag);                                         \
  }
SPEEDTRAP_SIMT(speedtrap_gemm_simt_16x64, 1)
SPEEDTRAP_SIMT(speedtrap_gemm_simt_64x64, 4)

}  // namespace speedtrap::cuda
