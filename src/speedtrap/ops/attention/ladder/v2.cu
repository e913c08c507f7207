// Rung 2: both products on the tensor cores. The result of the first is laid out in registers just
// as the second wants its operand.
#include "ops/attention/cuda/warp_products.cuh"
#include "ops/attention/ladder/running_softmax.cuh"

namespace speedtrap::flash {

struct Shared {
  RowTile<T, 64, kSize> q, k, v;
};

extern "C" __constant__ RungTraits speedtrap_traits{64, 64, 128, sizeof(Shared)};

extern "C" __global__ void speedtrap_attention_rung(const __grid_constant__ RungParams p) {
  extern __shared__ Shared memory[];
  Shared& shared = memory[0];
  const Work<64, 64> work(p.call);
  copy_rows(shared.q, p.call.q, work.queries, p.call.size);
  __syncthreads();
  Fragment<T, kSize> q;
  shared.q.read(q);
  RunningSoftmax softmax{p.call.scale * kLog2E};
  Accumulator<kSize> output{};
  for (int block = work.first_block; block < work.end_block; ++block) {
    copy_rows(shared.k, p.call.k, work.keys(block), p.call.size);
    copy_rows(shared.v, p.call.v, work.keys(block), p.call.size);
    __syncthreads();
    Accumulator<64> scores = warp_scores(q, shared.k);
    work.mask(scores, block);
    scale_rows(output, softmax.add(scores));
    add_values(output, scores, shared.v);
    __syncthreads();
  }
  work.write(output, softmax.finish());
}

}  // namespace speedtrap::flash
