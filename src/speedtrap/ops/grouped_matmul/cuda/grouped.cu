// The grouped GEMM for Hopper. Blocks stay on their SMs and work through schedule.cuh's jobs: one
// warp loads stages by TMA, and each consumer warpgroup multiplies 64 rows of a tile with wgmma.
//
// a and b need lines that start on 16 bytes.
#include <algorithm>

#include "native/cuda/dependent_launch.cuh"
#include "native/cuda/pipeline.cuh"
#include "native/cuda/store.cuh"
#include "ops/grouped_matmul/cuda/schedule.cuh"
#include "ops/matmul/cuda/loader.cuh"

namespace speedtrap::cuda {
namespace {

using T = DTYPE;
constexpr bool kAlongK = ALONG_K;
constexpr int kConsumers = CONSUMERS, kTileM = 64 * kConsumers, kTileN = TILE_N;
constexpr int kConsumerWarps = 4 * kConsumers, kThreads = 32 * (kConsumerWarps + 1);
constexpr int kBlocksPerSm = kConsumers == 1 ? 2 : 1;

// Rows of a are loaded a box at a time, and only as far as the group reaches. The rest of the tile
// keeps whatever it held, and feeds only results that are not stored.
constexpr int kBoxesOfA = kAlongK ? 1 : kConsumers == 1 ? 4 : 2;
using TileA = Tile<T, kTileM, kAlongK ? Major::kMN : Major::kK, kBoxesOfA>;
using TileB = Tile<T, kTileN, major_of_b(Order::B_ORDER)>;
static_assert(!kAlongK || !TileB::kKMajor);

struct Stage {
  TileA a;
  TileB b;
};

using Schedule = GroupedSchedule<kTileM, kTileN, kAlongK>;
constexpr int kRoom = (kMostSharedBytes + 1024) / kBlocksPerSm - 2048 - sizeof(Schedule) -
                      kConsumerWarps * sizeof(Patch<T>);
constexpr int kStages = std::min<int>(8, kRoom / sizeof(Stage));

struct Shared {
  Stage stages[kStages];
  Patch<T> patches[kConsumerWarps];
  Schedule schedule;
  Pipeline<kStages> pipeline;
};

using Params = GroupedParams<T>;

SPEEDTRAP_DEVICE void produce(const Params& p, Shared& shared) {
  Cursor at{kStages};
  for (int index = blockIdx.x; index < shared.schedule.count(p); index += gridDim.x) {
    const GroupedJob job = shared.schedule.job(p, index);
    const int boxes = min(kBoxesOfA, ceil_div(job.row_end - job.row, kTileM / kBoxesOfA));
#pragma unroll 1
    for (int k = job.k_begin; k < job.k_end; k += TileA::kDepth, at.advance()) {
      Stage& stage = shared.stages[at.stage];
      Barrier& full =
          shared.pipeline.acquire(at, sizeof(TileB) + boxes * sizeof(TileA) / kBoxesOfA);
      stage.b.load(p.b, job.col, k, full, kAlongK ? 0 : job.group);
      for (int box = 0; box < boxes; ++box) stage.a.load(p.a, job.row, k, full, 0, box);
    }
  }
}

// Where groups cut k, a job's last stage runs on into the next group. Each panel has a line for
// each k, so those lines are zeroed: in both operands, since zero times NaN is not zero.
SPEEDTRAP_DEVICE void zero_lines_from(int first, Stage& stage) {
  constexpr int kPerLine = kLineBytes / sizeof(uint4);
  uint4* const memory = reinterpret_cast<uint4*>(&stage);
  for (int i = threadIdx.x; i < sizeof(Stage) / sizeof(uint4); i += 32 * kConsumerWarps)
    if (i / kPerLine % TileA::kDepth >= first) memory[i] = {};
  fence_async_proxy();
  sync_threads(1, 32 * kConsumerWarps);
}

SPEEDTRAP_DEVICE void multiply(const GroupedJob& job, Shared& shared, Cursor& at, int first_row,
                               Accumulator<kTileN>& sums) {
  int previous = -1;
  sums = {};
  sums.settle();
#pragma unroll 1
  for (int k = job.k_begin; k < job.k_end; k += TileA::kDepth, at.advance()) {
    Stage& stage = shared.stages[at.stage];
    shared.pipeline.wait(at);
    if (kAlongK && job.k_end - k < TileA::kDepth) zero_lines_from(job.k_end - k, stage);
    wgmma_begin();
#pragma unroll
    for (int i = 0; i < TileA::kSlices; ++i)
      sums.multiply(stage.a.slice(first_row, i), stage.b.slice(0, i), true);
    wgmma_commit();
    wgmma_wait<1>();
    if (previous >= 0) shared.pipeline.release(previous);
    previous = at.stage;
  }
  wgmma_wait<0>();
  sums.settle();
  if (previous >= 0) shared.pipeline.release(previous);
}

SPEEDTRAP_DEVICE void write(const Output<T>& out, Box corner, const Accumulator<kTileN>& sums,
                            Patch<T>& patch) {
  constexpr int kCols = Patch<T>::kCols;
#pragma unroll
  for (int col = 0; col < kTileN; col += kCols) {
    uint32_t pairs[kCols / 4];
#pragma unroll
    for (int i = 0; i < kCols / 4; ++i)
      pairs[i] = pack_pair<T>(sums.sums[col / 2 + 2 * i], sums.sums[col / 2 + 2 * i + 1]);
    __syncwarp();
    patch.fill(pairs, kCols);
    const Box place{corner.x + col, corner.line, corner.plane};
    out.aligned_to(16) ? patch.copy_aligned(out, place, kCols) : patch.copy(out, place, kCols);
  }
}

SPEEDTRAP_DEVICE void consume(const Params& p, Shared& shared, int warp) {
  Cursor at{kStages};
  const int first_row = warp / 4 * 64;
  for (int index = blockIdx.x; index < shared.schedule.count(p); index += gridDim.x) {
    const GroupedJob job = shared.schedule.job(p, index);
    if (!kAlongK && job.row + first_row >= job.row_end) {  // The other has the tensor cores alone.
      for (int k = job.k_begin; k < job.k_end; k += TileA::kDepth, at.advance())
        shared.pipeline.wait(at), __syncwarp(), shared.pipeline.release(at.stage);
      continue;
    }
    Accumulator<kTileN> sums;
    multiply(job, shared, at, first_row, sums);
    Output<T> out = p.out;
    out.rows = job.row_end;
    write(out, {job.col, job.row + 16 * warp, kAlongK ? job.group : 0}, sums, shared.patches[warp]);
  }
}

}  // namespace

extern "C" __constant__ GroupedTraits speedtrap_traits{
    TileA::kBox, TileB::kBox, kTileM, kTileN, kThreads, sizeof(Shared), kBlocksPerSm};

extern "C" __global__ void __launch_bounds__(kThreads, kBlocksPerSm)
    speedtrap_gemm_grouped(const __grid_constant__ Params p) {
  extern __shared__ Shared memory[];
  Shared& shared = memory[0];
  const int warp = warp_index();
  if (warp == kConsumerWarps && elect_one()) {
    prefetch_map(p.a), prefetch_map(p.b);
    shared.pipeline.init(kConsumerWarps);
  }
  wait_for_earlier_kernels();
  if (warp == 0) shared.schedule.read(p);
  __syncthreads();
  if (warp < kConsumerWarps)
    consume(p, shared, warp);
  else if (elect_one())
    produce(p, shared);
}

}  // namespace speedtrap::cuda
