// Warp specialisation: one warp only loads, and two consumer warpgroups only compute. They meet at
// the barriers of each stage, and never all at once.
#pragma once

#include "native/cuda/pipeline.cuh"
#include "ops/attention/ladder/wgmma_products.cuh"

namespace speedtrap::flash {

constexpr int kThreads = 3 * kWarpgroup;

// Keys and values have a ring each, since keys are done with half a step sooner.
struct Shared : Tiles {
  Pipeline<1> q_ring;
  Pipeline<kStages> k_ring, v_ring;
};

extern "C" __constant__ RungTraits speedtrap_traits{128, 128, kThreads, sizeof(Shared)};

SPEEDTRAP_DEVICE void produce(const RungParams& p, const Work<128, 128>& work, Shared& shared) {
  shared.q.load(p.q, work.queries, shared.q_ring.acquire({1}, sizeof(Tile)));
  Cursor at{kStages};
  for (int block = work.first_block; block < work.end_block; ++block, at.advance()) {
    shared.k[at.stage].load(p.k, work.keys(block), shared.k_ring.acquire(at, sizeof(Tile)));
    shared.v[at.stage].load(p.v, work.keys(block), shared.v_ring.acquire(at, sizeof(Tile)));
  }
}

// Calls consume(shared) in the consumers, once q has arrived.
template <class Consume>
SPEEDTRAP_DEVICE void specialise(const RungParams& p, const Work<128, 128>& work, Consume consume) {
  extern __shared__ Shared memory[];
  Shared& shared = memory[0];
  if (threadIdx.x == 0) shared.q_ring.init(8), shared.k_ring.init(8), shared.v_ring.init(8);
  __syncthreads();
  if (const int warp = warp_index(); warp >= 8) {
    shrink_registers<40>();
    if (warp == 8 && elect_one()) produce(p, work, shared);
  } else {
    grow_registers<232>();
    shared.q_ring.wait({1});
    consume(shared);
  }
}

}  // namespace speedtrap::flash
