// A consumer whose softmax is hidden twice. It computes that of one block while the tensor cores
// multiply its weights of the block before; and the two consumers take turns to issue products.
#pragma once

#include "ops/attention/cuda/ping_pong.cuh"
#include "ops/attention/ladder/roles.cuh"

namespace speedtrap::flash {

SPEEDTRAP_DEVICE void consume_overlapped(const Work<128, 128>& work, Shared& shared) {
  const PingPong<2> ping_pong(warp_index() / 4);
  RunningSoftmax softmax{work.a.scale * kLog2E};
  Accumulator<kSize> output{};
  Accumulator<128> scores;
  Weights weights;
  Cursor at{kStages};

  shared.k_ring.wait(at);
  issue_scores(scores, shared.q, shared.k[at.stage]);
  wait_for<0>(scores);
  shared.k_ring.release(at.stage);
  work.mask(scores, work.first_block);
  softmax.add(scores);
  weights.round_from(scores);

// --8<-- [start:rung]
  for (int block = work.first_block + 1; block < work.end_block; ++block) {
    const Cursor before = at;
    at.advance();
    shared.k_ring.wait(at), shared.v_ring.wait(before);
    output.settle(), weights.settle();
    ping_pong.wait();
    issue_scores(scores, shared.q, shared.k[at.stage]);
    issue_values(output, weights, shared.v[before.stage]);
    ping_pong.pass();

    wait_for<1>(scores);
    shared.k_ring.release(at.stage);
    work.mask(scores, block);
    const Factors factors = softmax.add(scores);
    scores.settle();
    shared.v_ring.wait(before);  // Returns at once, but keeps ptxas from moving the next wait up.

    wait_for<0>(output);
    shared.v_ring.release(before.stage);
    scale_rows(output, factors);
    weights.round_from(scores);
  }
// --8<-- [end:rung]

  shared.v_ring.wait(at);
  issue_values(output, weights, shared.v[at.stage]);
  wait_for<0>(output);
  work.write(output, softmax.finish());
}

}  // namespace speedtrap::flash
