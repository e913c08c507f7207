// Rung 6: 256 x 256 tiles, summed in fp16. That is a lower precision class, and the only way to
// hold such a tile: in fp32 its sums alone would fill all 65,536 registers of a multiprocessor.
#include "ops/matmul/ladder/half_accumulator.cuh"
#include "ops/matmul/ladder/ring.cuh"
#include "ops/matmul/ladder/tma_store.cuh"

namespace speedtrap::cuda {

// --8<-- [start:rung]
template <class T, Major OrderB>
struct V6 : Rung<T, OrderB, 256, 256> {
  static constexpr int kConsumerWarps = 16, kThreads = 32 * (kConsumerWarps + 1), kBand = 8;

  struct Shared : Ring<typename V6::Stage, 3> {
    Patch<T> patches[kConsumerWarps][1];
  };

  static SPEEDTRAP_DEVICE void run(const Product<T>& p, Shared& shared) {
    const Box corner = V6::in_bands(p, blockIdx.x);
    Cursor at = shared.open(kConsumerWarps);
    if (const int warp = warp_index(); warp < kConsumerWarps) {
      HalfAccumulator sums[1];
      shared.consume_overlapped(p.steps, sums, warp / 4 * 64, at);
      sums[0].settle();
      store_by_tma<V6::kCols>(p.c, {corner.x, corner.line + 16 * warp}, shared.patches[warp],
                              [&](int i) { return sums[0].pairs[i]; });
      if (lane_index() == 0) tma_wait_stores<0>();
    } else if (elect_one()) {
      shared.produce(p, corner, at);
    }
  }
};
// --8<-- [end:rung]

SPEEDTRAP_KERNEL(const MatmulArgs* args) { return launch_rung<V6, fp16>(*args); }

}  // namespace speedtrap::cuda
