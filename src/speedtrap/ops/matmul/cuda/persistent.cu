// The main Hopper GEMM. One block stays on each multiprocessor and works through many tiles: a
// producer loads stages by TMA, shared within a cluster by multicast, and consumers multiply them
// with wgmma. Each configuration is its own build; persistent_config.cuh has the macros.
//
// a and b need 16-byte aligned lines. With splits > 1, c receives `splits` planes of fp32 partial
// sums for each item of the batch, and reduce.cu adds them up.
#include "ops/matmul/cuda/persistent_consumer.cuh"
#include "ops/matmul/cuda/persistent_producer.cuh"

namespace speedtrap::cuda {
namespace {

constexpr int kProducerRegisters = kConsumers == 3 ? 32 : 40;
constexpr int kConsumerRegisters = kConsumers == 3 ? 160 : 232;

__global__ void __launch_bounds__(kThreads, 1) gemm_persistent(const __grid_constant__ Params p) {
  extern __shared__ Shared memory[];
  Shared& shared = memory[0];
  const int warp = warp_index();
  const bool producing = warp == 4 * kConsumers;

  if (producing && elect_one()) prefetch_first_stages(p);
  if (warp == 0 && elect_one()) shared.pipeline.init(4 * kTeam);
  if (warp == 1 && kAlignedC && elect_one()) prefetch_map(p.c);
  __syncthreads();
  if constexpr (kCluster > 1) meet_cluster();
  admit_next_kernel();
  wait_for_earlier_kernels();
  if (kFromPieces && *p.flag) return;

  if (warp >= 4 * kConsumers) {
    if constexpr (kConsumers > 1) shrink_registers<kProducerRegisters>();
    if (producing && elect_one()) produce(p, shared);
  } else {
    if constexpr (kConsumers > 1) grow_registers<kConsumerRegisters>();
    consume(p, shared, warp);
  }
}

int run(const GemmArgs& args) {
  const MatmulArgs& product = args.product;
  if (!fits_coordinates(product)) return kUnsupported;
  Operand a = operand_a(product), b = operand_b(product, kGated);
  Params p{};
  p.a_batched = a.planes > 1, p.b_batched = b.planes > 1 && !kGated;
  if (kFromPieces) a.planes = 3 * product.batch, b.planes = 3 * product.batch;
  SPEEDTRAP_TRY(TileA::make_map(&p.a, a));
  SPEEDTRAP_TRY(TileB::make_map(&p.b, b));

  p.splits = std::max(args.splits, 1);
  const Matrix& c = product.c;
  p.out = {static_cast<Out*>(c.data), int(product.m), int(product.n), c.row_stride, c.batch_stride};
  if (kAlignedC) {
    if (!p.out.aligned_to(16)) return kUnsupported;
    const Extent extent{product.n, product.m, c.row_stride, product.batch, c.batch_stride};
    SPEEDTRAP_TRY(make_tensor_map(&p.c, p.out.data, extent, OutPatch::kRows));
  }
  p.epilogue = args.epilogue, p.hints = args.hints, p.flag = args.flag;
  p.piece_steps = ceil_div(product.k, TileA::kDepth);
  p.steps = ceil_div(p.piece_steps * (kFromPieces ? 6 : 1), p.splits);
  p.order.rows = ceil_div(product.m, kTileM * kClusterM);
  p.order.cols = ceil_div(product.n, kOutCols * kClusterN);
  p.order.band = std::min<unsigned>(p.order.rows, args.band ? args.band : 16 / kClusterM);
  const int64_t jobs = int64_t{p.order.rows} * p.order.cols * product.batch * p.splits;
  if (jobs >= int64_t{1} << 31) return kUnsupported;
  p.jobs = jobs;

  Launch how{0, kThreads, product.stream, sizeof(Shared), kCluster, !(args.hints & kNoOverlap)};
  how.grid = kCluster * std::min<int64_t>(jobs, resident_clusters<gemm_persistent>(how));
  return launch<gemm_persistent>(how, p);
}

}  // namespace
}  // namespace speedtrap::cuda

SPEEDTRAP_KERNEL(const speedtrap::GemmArgs* args) { return speedtrap::cuda::run(*args); }
