// Rung 3: producer and consumer warps. A second warpgroup does nothing but load, so the four warps
// that multiply never stop for each other or to issue a copy.
#include "ops/matmul/ladder/ring.cuh"

namespace speedtrap::cuda {

// --8<-- [start:rung]
template <class T, Major OrderB>
struct V3 : Rung<T, OrderB, 192, 128> {
  static constexpr int kConsumerWarps = 4, kThreads = 2 * kWarpgroup, kBlocksPerSm = 2;
  using Shared = Ring<typename V3::Stage, 2>;

  static SPEEDTRAP_DEVICE void run(const Product<T>& p, Shared& ring) {
    const Box corner = V3::row_by_row(p, blockIdx.x);
    Cursor at = ring.open(kConsumerWarps);
    if (warp_index() < kConsumerWarps) {
      grow_registers<232>();
      Accumulator<V3::kCols> sums[V3::kRows / 64];
      ring.consume(p.steps, sums, 0, at);
      store(p, corner, 0, sums);
    } else {
      shrink_registers<24>();
      if (warp_index() == kConsumerWarps && elect_one()) ring.produce(p, corner, at);
    }
  }
};
// --8<-- [end:rung]

SPEEDTRAP_KERNEL(const MatmulArgs* args) { return launch_rung<V3>(*args); }

}  // namespace speedtrap::cuda
