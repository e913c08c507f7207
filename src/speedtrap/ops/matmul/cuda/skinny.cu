// The GEMM for few rows, where the time goes into reading b once. The operands swap places, since
// wgmma takes as few as 8 columns but never fewer than 64 rows: a block multiplies TILE_N columns
// of b by TILE_M rows of a. To fill the card, the blocks of a cluster each take a part of K, and
// then add up their sums through each other's shared memory, in a fixed order.
//
// a and b need 16-byte aligned lines; c needs nothing. It does the whole Epilogue.
#include <algorithm>

#include "native/cuda/dependent_launch.cuh"
#include "native/cuda/pipeline.cuh"
#include "native/cuda/store.cuh"
#include "ops/matmul/cuda/epilogue.cuh"
#include "ops/matmul/cuda/loader.cuh"
#include "ops/matmul/cuda/skinny_params.h"

namespace speedtrap::cuda {
namespace {

using In = DTYPE;
using Out = OUT;
constexpr int kTileM = TILE_M, kTileN = TILE_N;
constexpr int kConsumerWarps = kTileN / 16, kThreads = 32 * (kConsumerWarps + 1);
constexpr int kMostStages = 24;

using TileA = Tile<In, kTileM, major_of_a(Order::A_ORDER)>;
constexpr bool kGated = Fusion::FUSION == Fusion::gated;
using TileB = Tile<In, kTileN, major_of_b(Order::B_ORDER), kGated ? 2 : 1>;
constexpr int kOutCols = kGated ? kTileN / 2 : kTileN;

struct Stage {
  TileB b;
  TileA a;
};

// Once the products are done, the sums replace the stages. The padding avoids bank conflicts.
using BlockSums = float[kTileM][kTileN + 4];
using Ring = Pipeline<kMostStages>;
constexpr int kFewestStages = std::max<int>(2, ceil_div(sizeof(BlockSums), sizeof(Stage)));

using Params = SkinnyParams<Out>;
using LoaderA = Loader<TileA>;
using LoaderB = Loader<TileB>;

struct Place {
  int row, col, item, split, first_step, steps;
};

SPEEDTRAP_DEVICE void produce(const Params& p, const Place& me, Stage* stages, Ring& ring) {
  const int bytes = LoaderA{p.a}.bytes(me.row, 0) +
                    LoaderB{p.b}.bytes(me.col, 0) * (kGated ? 2 : 1);
  wait_for_earlier_kernels();
  Cursor at{p.stages};
#pragma unroll 1
  for (int step = 0; step < me.steps; ++step, at.advance()) {
    const int k = (me.first_step + step) * TileB::kDepth;
    Stage& stage = stages[at.stage];
    Barrier& full = ring.acquire(at, bytes);
    for (int half = 0; half < (kGated ? 2 : 1); ++half)
      LoaderB{p.b}.load(stage.b, me.col - half * kOutCols, k, full,
                        kGated ? half : me.item * p.b_batched, half, 0,
                        eviction_for(p.hints, kEvictB));
    LoaderA{p.a}.load(stage.a, me.row, k, full, me.item * p.a_batched, 0, 0, Eviction::kNormal);
  }
}

SPEEDTRAP_DEVICE void consume(const Params& p, const Place& me, Stage* stages, Ring& ring, int warp) {
  constexpr bool promoted = std::is_same_v<In, fp8>;  // See multiply_job_promoted.
  Accumulator<kTileM> sums{}, partial;
  auto& target = promoted ? partial : sums;
  Cursor at{p.stages};
#pragma unroll 1
  for (int step = 0; step < me.steps; ++step, at.advance()) {
    const Stage& stage = stages[at.stage];
    ring.wait(at);
    target.settle();
    wgmma_begin();
#pragma unroll
    for (int k = 0; k < TileB::kSlices; ++k)
      target.multiply(stage.b.slice(warp / 4 * 64, k), stage.a.slice(0, k), k || !promoted);
    wgmma_commit();
    wgmma_wait<0>();  // Memory is the limit, so freeing the stage early is worth a pause.
    target.settle();
    ring.release(at.stage);
    if constexpr (promoted)
#pragma unroll
      for (int i = 0; i < kTileM / 2; ++i) sums.sums[i] += partial.sums[i];
  }
  sync_threads(1, 32 * kConsumerWarps);
  auto& block_sums = *reinterpret_cast<BlockSums*>(stages);
#pragma unroll
  for (int i = 0; i < kTileM / 2; ++i)
    block_sums[sums.col(i)][warp * 16 + sums.row(i)] = sums.sums[i];
}

SPEEDTRAP_DEVICE float4 total(const float* sums, int splits) {
  if (splits == 1) return *reinterpret_cast<const float4*>(sums);
  float4 parts[kMostSplits], sum{};
#pragma unroll
  for (int i = 0; i < kMostSplits; ++i) parts[i] = i < splits ? load_from_block(sums, i) : float4{};
#pragma unroll
  for (const float4& x : parts) sum = {sum.x + x.x, sum.y + x.y, sum.z + x.z, sum.w + x.w};
  return sum;
}

// The cluster's threads share out the tile, four columns at a time.
SPEEDTRAP_DEVICE void write(const Params& p, const Place& me, const BlockSums& sums) {
  struct alignas(4 * sizeof(Out)) Four {
    Out values[4];
  };
  const int count = min(kTileM, p.out.rows - me.row) * (kOutCols / 4);
  const int share = ceil_div(count, p.splits), end = min(count, (me.split + 1) * share);
  const bool plain = !kGated && !p.epilogue.bias && !p.epilogue.row_scale && !p.epilogue.activation;
#pragma unroll 2
  for (int i = me.split * share + threadIdx.x; i < end; i += kThreads) {
    const int line = i / (kOutCols / 4), x = i % (kOutCols / 4) * 4;
    const int row = me.row + line, col = me.col + x;
    const float4 left = total(&sums[line][x], p.splits);
    const float4 right = kGated ? total(&sums[line][x + kOutCols], p.splits) : float4{};
    Four four{{Out(left.x), Out(left.y), Out(left.z), Out(left.w)}};
    if (!plain) {
      const float2 pairs[] = {{left.x, right.x}, {left.y, right.y}, {left.z, right.z}, {left.w, right.w}};
#pragma unroll
      for (int j = 0; j < 4; ++j)
        four.values[j] = finish_element<Out>(p.epilogue, row, min(col + j, p.out.cols - 1),
                                             pairs[j].x, pairs[j].y);
    }
    Out* const to = p.out.at({col, row, me.item});
    if (p.out.aligned_to(sizeof(Four))) {
      if (col < p.out.cols) *reinterpret_cast<Four*>(to) = four;
    } else {
#pragma unroll
      for (int j = 0; j < 4; ++j)
        if (col + j < p.out.cols) to[j] = four.values[j];
    }
  }
}

}  // namespace

extern "C" __constant__ SkinnyTraits speedtrap_traits{
    TileA::kBox, TileB::kBox, kTileM, kOutCols, kThreads, sizeof(Stage), sizeof(Ring), kFewestStages,
    std::min<int>(kMostStages, (kMostSharedBytes - sizeof(Ring)) / sizeof(Stage)), kGated};

extern "C" __global__ void __launch_bounds__(kThreads, 2)
    speedtrap_gemm_skinny(const __grid_constant__ Params p) {
  extern __shared__ Stage stages[];
  Ring& ring = *reinterpret_cast<Ring*>(stages + p.stages);
  const int warp = warp_index(), split = cluster_rank();
  const Place me{int(blockIdx.y) * kTileM, cluster_index() * kOutCols, int(blockIdx.z), split,
                 p.first_steps[split], p.first_steps[split + 1] - p.first_steps[split]};
  if (warp == 0 && elect_one()) LoaderB{p.b}.prefetch_maps(), LoaderA{p.a}.prefetch_maps();
  if (warp == kConsumerWarps && elect_one()) ring.init(kConsumerWarps, p.stages);
  __syncthreads();

  if (warp < kConsumerWarps)
    consume(p, me, stages, ring, warp);
  else if (elect_one())
    produce(p, me, stages, ring);
  __syncwarp();
  admit_next_kernel();  // Any sooner, and its blocks would crowd onto the idle multiprocessors.
  wait_for_earlier_kernels();
  p.splits > 1 ? sync_cluster() : __syncthreads();
  write(p, me, *reinterpret_cast<BlockSums*>(stages));
  if (p.splits > 1) meet_cluster();  // Others may still be reading this block's sums.
}

}  // namespace speedtrap::cuda
