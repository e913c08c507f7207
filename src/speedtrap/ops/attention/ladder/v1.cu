// Rung 1: one kernel. With an online softmax, scores never leave the registers.
#include "ops/attention/ladder/fma_products.cuh"
#include "ops/attention/ladder/running_softmax.cuh"

namespace speedtrap::flash {

struct Shared {
  RowTile<T, 64, kSize> q, k, v;
};

extern "C" __constant__ RungTraits speedtrap_traits{64, 64, 128, sizeof(Shared)};

// --8<-- [start:rung]
extern "C" __global__ void speedtrap_attention_rung(const __grid_constant__ RungParams p) {
  extern __shared__ Shared memory[];
  Shared& shared = memory[0];
  const Work<64, 64> work(p.call);
  copy_rows(shared.q, p.call.q, work.queries, p.call.size);
  RunningSoftmax softmax{p.call.scale * kLog2E};
  Accumulator<kSize> output{};
  for (int block = work.first_block; block < work.end_block; ++block) {
    copy_rows(shared.k, p.call.k, work.keys(block), p.call.size);
    copy_rows(shared.v, p.call.v, work.keys(block), p.call.size);
    __syncthreads();
    Accumulator<64> scores = fma_scores(shared.q, shared.k);
    work.mask(scores, block);
    scale_rows(output, softmax.add(scores));
    fma_add_values(output, scores, shared.v);
    __syncthreads();
  }
  work.write(output, softmax.finish());
}
// --8<-- [end:rung]

}  // namespace speedtrap::flash
