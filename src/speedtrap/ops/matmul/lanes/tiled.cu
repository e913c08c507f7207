// One tiled lane. A row of kernels.py gives the macros.
#include "ops/matmul/lanes/tiled.cuh"

SPEEDTRAP_KERNEL(const speedtrap::MatmulArgs* args) {
  using namespace speedtrap::cuda;
  using Lane = Tiled<WarpFor<DTYPE, WARP_M, WARP_N>, TILE_M, TILE_N, TILE_K, Copy::COPY>;
  const Lines<DTYPE> a{static_cast<const DTYPE*>(args->a.data), int(args->m), int(args->k),
                       args->a.row_stride};
  return launch_tiled<Lane>(a, *args);
}
