// Rung 3: Hopper's own units. TMA fetches the next block of keys and values while wgmma multiplies
// this one, straight from shared memory.
#include "native/cuda/pipeline.cuh"
#include "ops/attention/ladder/wgmma_products.cuh"

namespace speedtrap::flash {

struct Shared : Tiles {
  Barrier q_arrived, arrived[kStages];
};

extern "C" __constant__ RungTraits speedtrap_traits{128, 128, 2 * kWarpgroup, sizeof(Shared)};

extern "C" __global__ void __launch_bounds__(2 * kWarpgroup, 1)
    speedtrap_attention_rung(const __grid_constant__ RungParams p) {
  extern __shared__ Shared memory[];
  Shared& shared = memory[0];
  const Work<128, 128> work(p.call);
  const auto load = [&](int block, int stage) {
    shared.arrived[stage].arrive_expecting(2 * sizeof(Tile));
    shared.k[stage].load(p.k, work.keys(block), shared.arrived[stage]);
    shared.v[stage].load(p.v, work.keys(block), shared.arrived[stage]);
  };
  if (threadIdx.x == 0) {
    shared.q_arrived.init(1), shared.arrived[0].init(1), shared.arrived[1].init(1);
    publish_barriers();
    shared.q_arrived.arrive_expecting(sizeof(Tile));
    shared.q.load(p.q, work.queries, shared.q_arrived);
    load(work.first_block, 0);
  }
  __syncthreads();

// --8<-- [start:rung]
  RunningSoftmax softmax{p.call.scale * kLog2E};
  Accumulator<kSize> output{};
  Cursor at{kStages};
  shared.q_arrived.wait(0);
  for (int block = work.first_block; block < work.end_block; ++block, at.advance()) {
    if (threadIdx.x == 0 && block + 1 < work.end_block) load(block + 1, 1 - at.stage);
    Accumulator<128> scores;
    Weights weights;
    shared.arrived[at.stage].wait(at.parity);
    issue_scores(scores, shared.q, shared.k[at.stage]);
    wait_for<0>(scores);
    work.mask(scores, block);
    scale_rows(output, softmax.add(scores));
    weights.round_from(scores);
    issue_values(output, weights, shared.v[at.stage]);
    wait_for<0>(output);
    __syncthreads();  // The stage may be filled again.
  }
// --8<-- [end:rung]
  work.write(output, softmax.finish());
}

}  // namespace speedtrap::flash
