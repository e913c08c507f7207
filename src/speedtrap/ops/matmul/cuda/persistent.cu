// The main Hopper GEMM. One block stays on each multiprocessor and works through many tiles:
// producers load stages by TMA, shared within a cluster by multicast, and consumers multiply them
// with wgmma. Each configuration is its own build; persistent_config.cuh has the macros.
//
// a and b need 16-byte aligned lines. With splits > 1, c receives `splits` planes of fp32 partial
// sums for each item of the batch, and reduce.cu adds them up. A Stream-K build instead cuts the
// jobs of its last wave into at most that many segments, and adds them up itself.
#include "ops/matmul/cuda/persistent_consumer.cuh"
#include "ops/matmul/cuda/persistent_producer.cuh"

namespace speedtrap::cuda {
namespace {

constexpr int kProducerRegisters = kConsumers == 3 ? 32 : kAux == Aux::none ? 40 : 24;
constexpr int kConsumerRegisters = kConsumers == 3 ? 160 : kAux == Aux::none ? 232 : 240;

// So that the first result does not wait for its parameters, its map or the address's translation.
SPEEDTRAP_DEVICE void prefetch_for_results(const Params& p) {
  if (kAlignedC) prefetch_map(p.c);
  if constexpr (kAux != Aux::none) prefetch_map(aux_map(p));
  const Job job = TileScheduler(p, p.cluster).job();
  const Box corner{kSwapped ? job.row : job.col, kSwapped ? job.col : job.row};
  if (corner.line < p.out.rows && corner.x < p.out.cols) Prefetch::line_of(p.out.at(corner));
}

}  // namespace

extern "C" __constant__ PersistentTraits speedtrap_traits{
    TileA::kBox, TileB::kBox,
    kTileM, kTileN, kOutCols, kThreads, sizeof(Shared),
    sizeof(Out), kAlignedC ? OutPatch::kRows : 0, kAux,
    kGated, kSwapped, kAlignedC, kFromPieces, kStreamK, kCanNarrow};

extern "C" __global__ void __launch_bounds__(kThreads, 1)
    speedtrap_gemm_persistent(const __grid_constant__ Params p) {
  extern __shared__ Shared memory[];
  Shared& shared = memory[0];
  const int warp = warp_index();
  const bool clustered = p.cluster.size > 1;
  constexpr int kProducerOfA = 4 * kConsumers, kProducerOfB = kProducerOfA + 1;

  // A short product spends much of its time in this set-up, so each task has a warp of its own.
  if (warp >= kProducerOfA) {
    if (clustered) arrive_in_cluster();
    if constexpr (kConsumers > 1) shrink_registers<kProducerRegisters>();
    if (warp == kProducerOfA)
      clustered ? Producer<true, true>(p, shared).run() : Producer<true, false>(p, shared).run();
    else if (warp == kProducerOfB)
      clustered ? Producer<false, true>(p, shared).run() : Producer<false, false>(p, shared).run();
    else if (await_start(p, clustered) && warp == kProducerOfB + 1 && elect_one())
      prefetch_for_results(p);
  } else {
    if (elect_one()) {
      if (warp == 0) shared.pipeline.init_full(2);
      if (warp == 3) shared.pipeline.init_empty(4 * kTeam * p.cluster.size);
      if (warp == 1) Loader<TileA>{p.a_maps, p.a}.prefetch_maps();
      if (warp == 2) Loader<TileB>{p.b_maps, p.b}.prefetch_maps();
      if (kReadsAux) shared.aux_arrived[warp].init(1), publish_barriers();
    }
    __syncwarp();
    // A cluster's barrier is slow enough to prefetch behind, and a block's is not.
    clustered ? arrive_in_cluster() : sync_threads(kStartBarrier, kThreads);
    p.prefetch.run(kConsumers * kWarpgroup);
    if (clustered) await_cluster();
    if (!has_work(p)) return;
    if constexpr (kConsumers > 1) grow_registers<kConsumerRegisters>();
    wait_for_earlier_kernels();
    consume(p, shared, warp);
  }
}

// For the experiment in placement.h.
extern "C" __global__ void speedtrap_record_sm(volatile int* seen) {
  int multiprocessor;
  asm("mov.u32 %0, %%smid;" : "=r"(multiprocessor));
  for (int i = 0; i < 4; ++i) __nanosleep(1000);  // Stay until the other blocks are placed.
  seen[blockIdx.x] = multiprocessor + 1;
}

}  // namespace speedtrap::cuda
