// The main Hopper GEMM. One block stays on each multiprocessor and works through many tiles: a
// producer loads stages by TMA, shared within a cluster by multicast, and consumers multiply them
// with wgmma. Each configuration is its own build; persistent_config.cuh has the macros.
//
// a and b need 16-byte aligned lines. With splits > 1, c receives `splits` planes of fp32 partial
// sums for each item of the batch, and reduce.cu adds them up. A relayed build instead cuts the
// jobs of its last wave into at most that many legs, and adds them up itself.
#include "ops/matmul/cuda/persistent_consumer.cuh"
#include "ops/matmul/cuda/persistent_producer.cuh"

namespace speedtrap::cuda {
namespace {

constexpr int kProducerRegisters = kConsumers == 3 ? 32 : 40;
constexpr int kConsumerRegisters = kConsumers == 3 ? 160 : 232;
// A step's time grows with the tile, as writing and reading it do. A flag travels for about 1.3 us.
constexpr Handover kHandover{3.5f, 72000.0f / (kTileM * kTileN), 2};

__global__ void __launch_bounds__(kThreads, 1) gemm_persistent(const __grid_constant__ Params p) {
  extern __shared__ Shared memory[];
  Shared& shared = memory[0];
  const int warp = warp_index();
  const bool producing = warp == 4 * kConsumers;

  if (warp == 0 && elect_one()) {
    p.a.prefetch_maps(), p.b.prefetch_maps();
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

int run(const GemmArgs& args) {
  const MatmulArgs& product = args.product;
  if (!fits_coordinates(product)) return kUnsupported;
  Operand a = operand_a(product), b = operand_b(product, kGated);
  if (kSwapped) std::swap(a, b);
  Params p{};
  p.a_batched = a.planes > 1, p.b_batched = b.planes > 1 && !kGated;
  if (kFromPieces) a.planes = 3 * product.batch, b.planes = 3 * product.batch;
  SPEEDTRAP_TRY(p.a.describe(a));
  SPEEDTRAP_TRY(p.b.describe(b));

  const int splits = kRelayed ? 1 : std::max(args.splits, 1);
  const Matrix& c = product.c;
  p.out = {static_cast<Out*>(c.data), int(product.m), int(product.n), c.row_stride, c.batch_stride};
  if (kAlignedC && !p.out.aligned_to(16)) return kUnsupported;
  if (kStoresByTma) {
    const Extent extent{product.n, product.m, c.row_stride, product.batch, c.batch_stride};
    SPEEDTRAP_TRY(make_tensor_map(&p.c, p.out.data, extent, OutPatch::kRows));
  }
  p.epilogue = args.epilogue, p.hints = args.hints, p.flag = args.flag;
  p.piece_steps = ceil_div(product.k, TileA::kDepth);
  p.steps = ceil_div(p.piece_steps * (kFromPieces ? 6 : 1), splits);
  const unsigned rows = ceil_div(a.edge, kTileM * kClusterM);
  const unsigned cols = ceil_div(b.edge, kOutCols * kClusterN);
  const int64_t jobs = int64_t{rows} * cols * product.batch * splits;
  if (jobs >= int64_t{1} << 31) return kUnsupported;
  p.tiles = rows * cols, p.splits = splits, p.jobs = jobs;

  Launch how{0, kThreads, product.stream, sizeof(Shared), kCluster, true};
  const int room = std::min(resident_clusters<gemm_persistent>(how), kMostMultiprocessors);
  if (room < 1) return cudaErrorLaunchOutOfResources;
  const unsigned usual_band = rows * cols <= room ? rows : 2048 / (kTileM * kClusterM);
  const unsigned band = std::min(rows, args.band ? args.band : usual_band);
  p.order = TileOrder{rows, cols, band};
  // No more clusters than the number of waves needs: they then stay in step, and share more of L2.
  int clusters = ceil_div(jobs, ceil_div(jobs, room));
  const uint8_t* neighbours = nullptr;
  if (args.hints & (kSeatByRow | kSeatByColumn) && room == multiprocessors() / kCluster)
    neighbours = Neighbours<kCluster>::in_order(product.stream);
  const int height = args.hints & kSeatByRow ? std::max(args.hints / kSeatRows % 16, 1) : band;
  for (Relay& relay : p.relay) {
    if (!args.workspace) return kUnsupported;
    const int runners = relay.divide(jobs % room, p.steps, std::max(args.splits, 1), room, kHandover);
    relay.seat(room, band, cols, height, neighbours);
    relay.use(args.workspace);
    p.jobs -= relay.jobs, clusters = p.jobs ? room : runners;
  }
  p.seating.arrange(clusters, band, cols, height, neighbours);
  how.grid = kCluster * clusters;
  return launch<gemm_persistent>(how, p);
}

}  // namespace
}  // namespace speedtrap::cuda

SPEEDTRAP_KERNEL(const speedtrap::GemmArgs* args) { return speedtrap::cuda::run(*args); }
