// Rung 2: a ring of stages. While one is multiplied, the load of the next is under way.
#include "ops/matmul/ladder/rung.cuh"

namespace speedtrap::cuda {

// --8<-- [start:rung]
template <class T, Major OrderB>
struct V2 : Rung<T, OrderB, 192, 128> {
  static constexpr int kStages = 2, kBlocksPerSm = 2;

  struct Shared {
    typename V2::Stage stages[kStages];
    Barrier loaded[kStages];
  };

  static SPEEDTRAP_DEVICE void run(const Product<T>& p, Shared& shared) {
    const Box corner = V2::row_by_row(p, blockIdx.x);
    const auto start_loading = [&](int step) {
      if (threadIdx.x != 0 || step >= p.steps) return;
      Barrier& loaded = shared.loaded[step % kStages];
      loaded.arrive_expecting(sizeof(shared.stages[0]));
      shared.stages[step % kStages].load(p, corner, step, loaded);
    };
    if (threadIdx.x < kStages) shared.loaded[threadIdx.x].init(1), publish_barriers();
    __syncthreads();
    for (int step = 0; step < kStages; ++step) start_loading(step);

    Accumulator<V2::kCols> sums[V2::kRows / 64];
#pragma unroll 1
    for (int step = 0; step < p.steps; ++step) {
      shared.loaded[step % kStages].wait(step / kStages % 2);
      shared.stages[step % kStages].multiply(sums, 0, step);
      wgmma_wait<0>();
      __syncthreads();  // Every warp is done with this stage, so it can be refilled.
      start_loading(step + kStages);
    }
    store(p, corner, 0, sums);
  }
};
// --8<-- [end:rung]

SPEEDTRAP_KERNEL(const MatmulArgs* args) { return launch_rung<V2>(*args); }

}  // namespace speedtrap::cuda
