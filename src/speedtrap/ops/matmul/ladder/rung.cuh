// What rungs 1 and up share: their arguments, a stage of shared memory, and the launch.
//
// A rung is a struct with the constants of `Rung`, a type `Shared`, and `run(product, shared)`.
#pragma once

#include <algorithm>

#include "native/cuda/tile.cuh"
#include "native/cuda/tile_order.cuh"
#include "ops/matmul/ladder/operands.cuh"

namespace speedtrap::cuda {

template <class T>
struct Product {
  TensorMap a, b, c;
  Output<T> out;
  TileOrder tiles;
  int steps;  // Stages in all of K.
};

// --8<-- [start:stage]
// Rows x 64 of a and 64 x Cols of b.
template <class T, Major OrderB, int Rows, int Cols, int Cluster = 1>
struct Stage {
  Tile<T, Rows, Major::kK> a;
  Tile<T, Cols, OrderB, Cluster> b;

  // By one thread. `arrived` must expect sizeof(Stage) bytes.
  SPEEDTRAP_DEVICE void load(const Product<T>& p, Box corner, int step, Barrier& arrived) {
    a.load(p.a, corner.line, step * a.kDepth, arrived);
    if constexpr (Cluster == 1)
      b.load(p.b, corner.x, step * b.kDepth, arrived);
    else  // This block's part of b, for every block of the cluster.
      b.load(p.b, corner.x, step * b.kDepth, arrived, 0, cluster_rank(), (1 << Cluster) - 1);
  }

  // By a warpgroup, for 64 rows an accumulator. It starts the products, and does not wait.
  template <class Sums, int Count>
  SPEEDTRAP_DEVICE void multiply(Sums (&sums)[Count], int first_row, int step) const {
    wgmma_begin();
#pragma unroll
    for (int k = 0; k < a.kSlices; ++k)
#pragma unroll
      for (int i = 0; i < Count; ++i)  // The very first product replaces the sums.
        sums[i].multiply(a.slice(first_row + 64 * i, k), b.slice(0, k), step || k);
    wgmma_commit();
  }
};
// --8<-- [end:stage]

// A warpgroup's sums, straight from its registers, once it has waited for them.
template <class T, int Cols, int Count>
SPEEDTRAP_DEVICE void store(const Product<T>& p, Box corner, int first_row,
                            Accumulator<Cols> (&sums)[Count]) {
  const int row = corner.line + first_row + warp_index() % 4 * 16;
#pragma unroll
  for (int i = 0; i < Count; ++i) {
    sums[i].settle();
    store_directly<Cols>(p.out, {corner.x, row + 64 * i}, sums[i]);
  }
}

// The size of a block's tile, and the defaults of the constants that a rung may set.
template <class T, Major OrderB, int Rows, int Cols, int Cluster = 1>
struct Rung {
  using Stage = cuda::Stage<T, OrderB, Rows, Cols, Cluster>;
  static constexpr int kRows = Rows, kCols = Cols, kCluster = Cluster;
  static constexpr int kThreads = kWarpgroup, kBlocksPerSm = 1;
  static constexpr int kBand = 16;  // Tiles; see TileOrder.
  static constexpr bool kPersistent = false;

  static SPEEDTRAP_DEVICE Box row_by_row(const Product<T>& p, unsigned index) {
    return {int(index % p.tiles.cols * Cols), int(index / p.tiles.cols * Rows)};
  }

  // The blocks of a cluster take tiles that lie one above the other.
  static SPEEDTRAP_DEVICE Box in_bands(const Product<T>& p, unsigned index) {
    const auto [row, col] = p.tiles(index / Cluster);
    return {col * Cols, (row * Cluster + int(index % Cluster)) * Rows};
  }
};

template <class R, class T>
__global__ void __launch_bounds__(R::kThreads, R::kBlocksPerSm)
    rung(const __grid_constant__ Product<T> p) {
  extern __shared__ __align__(1024) char memory[];
  R::run(p, reinterpret_cast<typename R::Shared&>(memory));
}

template <class R, class T>
int launch_as(const MatmulArgs& args) {
  using TileA = decltype(R::Stage::a);
  using TileB = decltype(R::Stage::b);
  const Matrix &a = args.a, &b = args.b, &c = args.c;
  Product<T> p{};
  SPEEDTRAP_TRY(TileA::make_map(&p.a, {a.data, args.m, args.k, a.row_stride, a.col_stride}));
  SPEEDTRAP_TRY(TileB::make_map(&p.b, {b.data, args.n, args.k, b.col_stride, b.row_stride}));
  p.out = output_of<T>(args);
  SPEEDTRAP_TRY(make_tensor_map(&p.c, p.out.data, {args.n, args.m, c.row_stride}, Patch<T>::kRows));
  p.tiles.rows = ceil_div(args.m, R::kRows * R::kCluster);
  p.tiles.cols = ceil_div(args.n, R::kCols);
  p.tiles.band = R::kBand / R::kCluster;
  p.steps = ceil_div(args.k, TileA::kDepth);

  Launch how{0, R::kThreads, args.stream, sizeof(typename R::Shared), R::kCluster};
  unsigned clusters = p.tiles.rows * p.tiles.cols;
  if (R::kPersistent) clusters = std::min<unsigned>(clusters, resident_clusters<rung<R, T>>(how));
  how.grid = clusters * R::kCluster;
  return launch<rung<R, T>>(how, p);
}

// One binary holds a rung for both orders of b, and for fp16 and bf16 unless `Only` names one.
template <template <class, Major> class R, class Only = void>
int launch_rung(const MatmulArgs& args) {
  return with_operands(args, [&](auto element, auto order) -> int {
    using T = decltype(element);
    if constexpr (std::is_void_v<Only> || std::is_same_v<T, Only>)
      return launch_as<R<T, decltype(order)::value>, T>(args);
    else
      return kUnsupported;
  });
}

}  // namespace speedtrap::cuda
