// The main Hopper GEMM. One block stays on each multiprocessor and works through many tiles: a
// producer loads stages by TMA, shared within a cluster by multicast, and consumers multiply them
// with wgmma. Each configuration is its own build; persistent_config.cuh has the macros.
//
// a and b need 16-byte aligned lines. With splits > 1, c receives `splits` planes of fp32 partial
// sums for each item of the batch, and reduce.cu adds them up. A Stream-K build instead cuts the
// jobs of its last wave into at most that many segments, and adds them up itself.
#include "ops/matmul/cuda/persistent_consumer.cuh"
#include "ops/matmul/cuda/persistent_producer.cuh"

namespace speedtrap::cuda {
namespace {

constexpr int kProducerRegisters = kConsumers == 3 ? 32 : 40;
constexpr int kConsumerRegisters = kConsumers == 3 ? 160 : 232;

}  // namespace

extern "C" __constant__ PersistentTraits speedtrap_traits{
    TileA::kBox, TileB::kBox,
    kTileM, kTileN, kOutCols, kClusterM, kClusterN, kThreads, sizeof(Shared),
    sizeof(Out), kStoresByTma ? OutPatch::kRows : 0,
    kGated, kSwapped, kAlignedC, kFromPieces, kStreamK};

extern "C" __global__ void __launch_bounds__(kThreads, 1)
    speedtrap_gemm_persistent(const __grid_constant__ Params p) {
  extern __shared__ Shared memory[];
  Shared& shared = memory[0];
  const int warp = warp_index();
  const bool producing = warp == 4 * kConsumers;

  if (warp == 0 && elect_one()) {
    LoaderA{p.a}.prefetch_maps(), LoaderB{p.b}.prefetch_maps();
    if (kStoresByTma) prefetch_map(p.c);
  }
  if (producing && elect_one()) shared.pipeline.init(4 * kTeam);
  __syncwarp();
  kCluster > 1 ? meet_cluster() : __syncthreads();
  if constexpr (kFromPieces) {
    wait_for_earlier_kernels();
    if (*p.flag) return;
  }

  if (warp >= 4 * kConsumers) {
    if constexpr (kConsumers > 1) shrink_registers<kProducerRegisters>();
    if (producing && elect_one()) produce(p, shared);
  } else {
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
