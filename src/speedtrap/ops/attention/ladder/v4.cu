// Rung 4: producer and consumer warps. With no barrier between them, the two consumers drift apart,
// and the tensor cores often serve one while the other computes its softmax.
#include "ops/attention/ladder/roles.cuh"

namespace speedtrap::flash {

extern "C" __global__ void __launch_bounds__(kThreads, 1)
    speedtrap_attention_rung(const __grid_constant__ RungParams p) {
  const Work<128, 128> work(p.call);
  specialise(p, work, [&](Shared& shared) {
    RunningSoftmax softmax{p.call.scale * kLog2E};
    Accumulator<kSize> output{};
    Cursor at{kStages};
// --8<-- [start:rung]
    for (int block = work.first_block; block < work.end_block; ++block, at.advance()) {
      Accumulator<128> scores;
      Weights weights;
      shared.k_ring.wait(at);
      issue_scores(scores, shared.q, shared.k[at.stage]);
      wait_for<0>(scores);
      shared.k_ring.release(at.stage);
      work.mask(scores, block);
      scale_rows(output, softmax.add(scores));
      weights.round_from(scores);
      shared.v_ring.wait(at);
      issue_values(output, weights, shared.v[at.stage]);
      wait_for<0>(output);
      shared.v_ring.release(at.stage);
    }
// --8<-- [end:rung]
    work.write(output, softmax.finish());
  });
}

}  // namespace speedtrap::flash
