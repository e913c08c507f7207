// The tiled lanes: a block walks along K through shared memory, and each warp sums a part of the
// block's tile. The source of a's rows is a parameter, so that they can also come from a lookup.
#pragma once

#include "native/cuda/launch.cuh"
#include "ops/matmul/args.h"
#include "ops/matmul/lanes/fma_warp.cuh"
#include "ops/matmul/lanes/shared_tile.cuh"
#include "ops/matmul/lanes/wmma_warp.cuh"

namespace speedtrap::cuda {

template <class T, int Rows, int Cols>
using WarpFor =
    std::conditional_t<std::is_same_v<T, fp32>, FmaWarp<Rows, Cols>, WmmaWarp<T, Rows, Cols>>;

template <class Warp, int Rows, int Cols, int Depth, Copy How>
struct Tiled {
  using T = typename Warp::Element;
  static constexpr int kAcross = Cols / Warp::kCols, kWarps = Rows / Warp::kRows * kAcross;
  static constexpr int kThreads = 32 * kWarps, kStages = How == Copy::async ? 2 : 1;

  struct Stage {
    SharedTile<T, Rows, Depth, Banks::padded> a;
    SharedTile<T, Depth, Cols, Banks::padded> b;
  };
  union Shared {
    Stage stages[kStages];
    typename Warp::Scratch scratch[kWarps];
  };

  // --8<-- [start:loop]
  template <class A>
  static SPEEDTRAP_DEVICE void run(const A& a, const Lines<T>& b, const Output<T>& c,
                                   Shared& shared) {
    const unsigned across = ceil_div(c.cols, Cols), index = threadIdx.x / 32;
    const int row = blockIdx.x / across * Rows, col = blockIdx.x % across * Cols;
    const int my_row = index / kAcross * Warp::kRows, my_col = index % kAcross * Warp::kCols;
    const auto load = [&](Stage& stage, int k) {
      fill_both<kThreads, How>(stage, a, {k, row}, b, {col, k});
    };

    Warp warp;
    if constexpr (How == Copy::async) load(shared.stages[0], 0);
#pragma unroll 1
    for (int k = 0, now = 0; k < b.lines; k += Depth, now = (now + 1) % kStages) {
      Stage& stage = shared.stages[now];
      if constexpr (How == Copy::async) {
        wait_for_copies();
        __syncthreads();  // This stage is full, and nobody still reads the other.
        if (k + Depth < b.lines) load(shared.stages[1 - now], k + Depth);
      } else {
        __syncthreads();
        load(stage, k);
        __syncthreads();
      }
      warp.template multiply<Depth>(stage.a, stage.b, my_row, my_col);
    }
    __syncthreads();
    warp.store(c, row + my_row, col + my_col, shared.scratch[index]);
  }
  // --8<-- [end:loop]

  static int64_t blocks(const MatmulArgs& p) { return ceil_div(p.m, Rows) * ceil_div(p.n, Cols); }
};

template <class Lane, class A, class T>
__global__ void __launch_bounds__(Lane::kThreads, 2) tiled(A a, Lines<T> b, Output<T> c) {
  extern __shared__ __align__(128) char memory[];
  Lane::run(a, b, c, reinterpret_cast<typename Lane::Shared&>(memory));
}

// p.b must be row-major, with aligned rows.
template <class Lane, class A>
int launch_tiled(const A& a, const MatmulArgs& p) {
  using T = typename Lane::T;
  const int64_t blocks = Lane::blocks(p);
  if ((p.m | p.n | p.k) >> 30 || blocks > INT32_MAX) return kUnsupported;
  const Lines<T> b{static_cast<const T*>(p.b.data), int(p.k), int(p.n), p.b.row_stride};
  const Output<T> c{static_cast<T*>(p.c.data), int(p.m), int(p.n), p.c.row_stride, 0};
  const Launch how{unsigned(blocks), Lane::kThreads, p.stream, sizeof(typename Lane::Shared)};
  return launch<tiled<Lane, A, T>>(how, a, b, c);
}

}  // namespace speedtrap::cuda
