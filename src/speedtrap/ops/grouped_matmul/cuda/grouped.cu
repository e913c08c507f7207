// The grouped GEMM for Hopper. Blocks stay on their SMs and work through schedule.cuh's jobs, as in
// the main GEMM. Jobs differ in their number of rows, so blocks draw them from a counter.
//
// a and b need lines that start on 16 bytes. Rows that are gathered must also end on them.
#include "native/cuda/dependent_launch.cuh"
#include "ops/grouped_matmul/cuda/consumer.cuh"
#include "ops/grouped_matmul/cuda/producer.cuh"

namespace speedtrap::cuda {

extern "C" __constant__ GroupedTraits speedtrap_traits{
    TileA::kBox, TileB::kBox, kTileM, kTileN, kThreads, sizeof(Shared), kBlocksPerSm, kGathers};

extern "C" __global__ void __launch_bounds__(kThreads, kBlocksPerSm)
    speedtrap_gemm_grouped(const __grid_constant__ Params p) {
  extern __shared__ Shared memory[];
  Shared& shared = memory[0];
  const int warp = warp_index();
  if (warp == kConsumerWarps && elect_one()) {
    if (!kGathers) prefetch_map(p.a);
    prefetch_map(p.b);
    for (Barrier& barrier : shared.ticket_arrived) barrier.init(1);
    shared.pipeline.init(kConsumerWarps, kStages, kGathers ? 1 + kWarpgroup : 1);
  }
  wait_for_earlier_kernels();
  if (warp == 0) shared.schedule.read(p);
  __syncwarp();
  __syncthreads();
  if (warp < kConsumerWarps) {
    if constexpr (!kForFewRows) grow_registers<kGathers ? 224 : 232>();
    consume(p, shared, warp);
  } else {
    if constexpr (!kForFewRows) shrink_registers<kGathers ? 56 : 40>();
    const bool leads = warp == kConsumerWarps && elect_one();
    if (kGathers || leads) produce(p, shared, leads);
  }
}

}  // namespace speedtrap::cuda
