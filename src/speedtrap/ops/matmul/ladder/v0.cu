// Rung 0: shared-memory tiles and mma. The block's threads copy a tile of each operand, wait, and
// multiply them out of registers. The macros are the schedule.
#include "ops/matmul/ladder/mma.cuh"
#include "ops/matmul/ladder/operands.cuh"
#include "ops/matmul/lanes/shared_tile.cuh"

namespace speedtrap::cuda {
namespace {

// --8<-- [start:rung]
constexpr int kRows = TILE_M, kCols = TILE_N, kDepth = TILE_K;  // Of a block.
constexpr int kWarpRows = WARP_M, kWarpCols = WARP_N, kAcross = kCols / kWarpCols;
constexpr int kThreads = 32 * (kRows / kWarpRows) * kAcross;

template <class T, bool KMajorB>
struct Tiles {
  SharedTile<T, kRows, kDepth, Banks::swizzled> a;
  SharedTile<T, KMajorB ? kCols : kDepth, KMajorB ? kDepth : kCols, Banks::swizzled> b;
};

template <class T, bool KMajorB>
__global__ void __launch_bounds__(kThreads) v0(Lines<T> a, Lines<T> b, Output<T> c) {
  extern __shared__ __align__(128) char memory[];
  auto& tiles = reinterpret_cast<Tiles<T, KMajorB>&>(memory);
  const unsigned across = ceil_div(c.cols, kCols), warp = threadIdx.x / 32, lane = lane_index();
  const int row = blockIdx.x / across * kRows, col = blockIdx.x % across * kCols;
  const int my_row = warp / kAcross * kWarpRows, my_col = warp % kAcross * kWarpCols;
  Accumulator<kWarpCols> sums[kWarpRows / 16] = {};

  for (int first = 0; first < a.width; first += kDepth) {
    const Box in_a{first, row}, in_b = KMajorB ? Box{first, col} : Box{col, first};
    fill_both<kThreads, Copy::async>(tiles, a, in_a, b, in_b);
    wait_for_copies();
    __syncthreads();
#pragma unroll
    for (int k = 0; k < kDepth; k += 16) {
      Fragment of_a[kWarpRows / 16], of_b;
#pragma unroll
      for (int i = 0; i < kWarpRows / 16; ++i)
        of_a[i].load(tiles.a.at(my_row + 16 * i + lane % 16, k + lane / 16 * 8));
#pragma unroll
      for (int j = 0; j < kWarpCols; j += 16) {
        const int n = my_col + j + lane / 16 * 8;
        of_b.load<!KMajorB>(KMajorB ? tiles.b.at(n + lane % 8, k + (lane & 8))
                                    : tiles.b.at(k + lane % 16, n));
#pragma unroll
        for (int i = 0; i < kWarpRows / 16; ++i) mma<T>(sums[i].sums + j / 2, of_a[i], of_b);
      }
    }
    __syncthreads();  // Only now may the tiles be overwritten.
  }
#pragma unroll
  for (int i = 0; i < kWarpRows / 16; ++i)
    store_directly<kWarpCols>(c, {col + my_col, row + my_row + 16 * i}, sums[i]);
}
// --8<-- [end:rung]

template <class T, bool KMajorB>
int run(const MatmulArgs& p) {
  const int m = p.m, n = p.n, k = p.k;
  const T* const of_b = static_cast<const T*>(p.b.data);
  const Lines<T> a{static_cast<const T*>(p.a.data), m, k, p.a.row_stride};
  const auto b = KMajorB ? Lines<T>{of_b, n, k, p.b.col_stride}
                         : Lines<T>{of_b, k, n, p.b.row_stride};
  const unsigned blocks = ceil_div(m, kRows) * ceil_div(n, kCols);
  return launch<v0<T, KMajorB>>({blocks, kThreads, p.stream, sizeof(Tiles<T, KMajorB>)}, a, b,
                                output_of<T>(p));
}

}  // namespace
}  // namespace speedtrap::cuda

SPEEDTRAP_KERNEL(const speedtrap::MatmulArgs* args) {
  using namespace speedtrap::cuda;
  return with_operands(*args, [&](auto element, auto order) {
    return run<decltype(element), decltype(order)::value == Major::kK>(*args);
  });
}
