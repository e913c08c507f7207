// Rungs 4 and 5: two consumer warpgroups share a tile of twice the size, and tiles are visited in
// bands. Rung 5 is the same with OVERLAP: one group of wgmma is always queued behind another.
#include "ops/matmul/ladder/ring.cuh"

namespace speedtrap::cuda {

// --8<-- [start:rung]
template <class T, Major OrderB>
struct V4 : Rung<T, OrderB, 128, 256> {
  static constexpr int kConsumerWarps = 8, kThreads = 32 * (kConsumerWarps + 1);
  using Shared = Ring<typename V4::Stage, STAGES>;

  static SPEEDTRAP_DEVICE void run(const Product<T>& p, Shared& ring) {
    const Box corner = V4::in_bands(p, blockIdx.x);
    Cursor at = ring.open(kConsumerWarps);
    if (const int warp = warp_index(); warp < kConsumerWarps) {
      const int first_row = warp / 4 * 64;  // Each warpgroup has 64 rows of a, and all of b.
      Accumulator<V4::kCols> sums[1];
      if constexpr (OVERLAP)
        ring.consume_overlapped(p.steps, sums, first_row, at);
      else
        ring.consume(p.steps, sums, first_row, at);
      store(p, corner, first_row, sums);
    } else if (elect_one()) {
      ring.produce(p, corner, at);
    }
  }
};
// --8<-- [end:rung]

SPEEDTRAP_KERNEL(const MatmulArgs* args) { return launch_rung<V4>(*args); }

}  // namespace speedtrap::cuda
