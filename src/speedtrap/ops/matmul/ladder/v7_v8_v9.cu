// Rungs 7 to 9, back in fp32. Rung 7 is persistent: a block stays on its multiprocessor, and its
// producer loads the next tile while the consumers write the last. In rung 8, CLUSTER blocks share
// their tile of b by multicast. Rung 9 adds TMA_STORES.
#include "ops/matmul/ladder/ring.cuh"
#include "ops/matmul/ladder/tma_store.cuh"

namespace speedtrap::cuda {

// --8<-- [start:rung]
template <class T, Major OrderB>
struct V7 : Rung<T, OrderB, 128, 256, CLUSTER> {
  static constexpr int kConsumerWarps = 8, kThreads = 32 * (kConsumerWarps + 1);
  static constexpr bool kPersistent = true;

  struct Shared : Ring<typename V7::Stage, 4, CLUSTER> {
    Patch<T> patches[TMA_STORES ? kConsumerWarps : 1][2];
  };

  static SPEEDTRAP_DEVICE void run(const Product<T>& p, Shared& shared) {
    const unsigned tiles = p.tiles.rows * p.tiles.cols * CLUSTER;
    Cursor at = shared.open(kConsumerWarps);  // It runs on from one tile into the next.
    if (const int warp = warp_index(); warp < kConsumerWarps) {
      Accumulator<V7::kCols> sums[1];
      for (unsigned tile = blockIdx.x; tile < tiles; tile += gridDim.x) {
        const Box corner = V7::in_bands(p, tile);
        shared.consume_overlapped(p.steps, sums, warp / 4 * 64, at);
        if constexpr (TMA_STORES) {
          sums[0].settle();
          const float* const sum = sums[0].sums;
          store_by_tma<V7::kCols>(p.c, {corner.x, corner.line + 16 * warp}, shared.patches[warp],
                                  [&](int i) { return pack_pair<T>(sum[2 * i], sum[2 * i + 1]); });
        } else {
          store(p, corner, warp / 4 * 64, sums);
        }
      }
      if (TMA_STORES && lane_index() == 0) tma_wait_stores<0>();
    } else if (elect_one()) {
      for (unsigned tile = blockIdx.x; tile < tiles; tile += gridDim.x)
        shared.produce(p, V7::in_bands(p, tile), at);
      shared.pipeline.finish(at);
    }
  }
};
// --8<-- [end:rung]

SPEEDTRAP_KERNEL(const MatmulArgs* args) { return launch_rung<V7>(*args); }

}  // namespace speedtrap::cuda
