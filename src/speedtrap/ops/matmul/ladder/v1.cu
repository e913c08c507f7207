// Rung 1: TMA and wgmma. One thread asks the copy engine for both tiles, and the tensor cores
// read them where they land. A block still loads, waits, multiplies and waits.
#include "ops/matmul/ladder/rung.cuh"

namespace speedtrap::cuda {

// --8<-- [start:rung]
template <class T, Major OrderB>
struct V1 : Rung<T, OrderB, 128, 128> {
  static constexpr int kBlocksPerSm = 3;

  struct Shared {
    typename V1::Stage stage;
    Barrier loaded;
  };

  static SPEEDTRAP_DEVICE void run(const Product<T>& p, Shared& shared) {
    const Box corner = V1::row_by_row(p, blockIdx.x);
    if (threadIdx.x == 0) shared.loaded.init(1), publish_barriers();
    Accumulator<V1::kCols> sums[V1::kRows / 64];
#pragma unroll 1
    for (int step = 0; step < p.steps; ++step) {
      __syncthreads();  // Every warp is done with the stage.
      if (threadIdx.x == 0) {
        shared.loaded.arrive_expecting(sizeof(shared.stage));
        shared.stage.load(p, corner, step, shared.loaded);
      }
      shared.loaded.wait(step % 2);
      shared.stage.multiply(sums, 0, step);
      wgmma_wait<0>();
    }
    store(p, corner, 0, sums);
  }
};
// --8<-- [end:rung]

SPEEDTRAP_KERNEL(const MatmulArgs* args) { return launch_rung<V1>(*args); }

}  // namespace speedtrap::cuda
