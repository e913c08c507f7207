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
#include "ops/matmul/cuda/prefetch.h"
#include "ops/matmul/cuda/skinny_params.h"

namespace speedtrap::cuda {
namespace {

using In = DTYPE;
using Out = OUT;
constexpr int kTileM = TILE_M, kTileN = TILE_N;
constexpr int kConsumerWarps = kTileN / 16, kThreads = 32 * (kConsumerWarps + 2);
constexpr int kMostStages = 24;
constexpr int kStartBarrier = 1, kConsumersBarrier = 2;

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

struct Place {
  int row, col, item, split, first_step, steps;
};

// By a whole warp for each operand, as in persistent_producer.cuh. The halves of a gated b are its
// two planes.
template <int Halves, class Tile>
SPEEDTRAP_DEVICE void produce(const Params& p, const Place& me, Loader<Tile> loader, int edge,
                              Eviction eviction, Tile Stage::*tile, Stage* stages, Ring& ring) {
  const int bytes = Halves * loader.bytes(edge), plane = me.item * loader.shape.batched;
  auto part = loader.part_of(edge);
  sync_threads(kStartBarrier, kThreads);
  if (!elect_one()) return;
  wait_for_earlier_kernels();
  Cursor at{p.stages};
#pragma unroll 1
  for (int step = me.first_step; step < me.first_step + me.steps; ++step, at.advance()) {
    Barrier& full = ring.acquire(at, bytes);
    for (int half = 0; half < Halves; ++half) {
      part.line = half * kOutCols;
      loader.load(stages[at.stage].*tile, part, step * Tile::kDepth, full, Halves > 1 ? half : plane,
                  0, eviction);
    }
  }
}

SPEEDTRAP_DEVICE void consume(const Params& p, const Place& me, Stage* stages, Ring& ring, int warp) {
  constexpr bool promoted = std::is_same_v<In, fp8>;  // See multiply_job_promoted.
  Accumulator<kTileM> sums{}, partial;
  auto& target = promoted ? partial : sums;
  Cursor at{p.stages};
  target.settle();
#pragma unroll 1
  for (int step = 0, previous = 0; step < me.steps; ++step, previous = at.stage, at.advance()) {
    const Stage& stage = stages[at.stage];
    ring.wait(at);
    wgmma_begin();
#pragma unroll
    for (int k = 0; k < TileB::kSlices; ++k)
      target.multiply(stage.b.slice(warp / 4 * 64, k), stage.a.slice(0, k), k || !promoted);
    wgmma_commit();
    wgmma_wait<promoted ? 0 : 1>();
    if (promoted || step) ring.release(promoted ? at.stage : previous);
    if constexpr (promoted) {
      partial.settle();
#pragma unroll
      for (int i = 0; i < kTileM / 2; ++i) sums.sums[i] += partial.sums[i];
      partial.settle();
    }
  }
  wgmma_wait<0>();
  sums.settle();
  sync_threads(kConsumersBarrier, 32 * kConsumerWarps);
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
  const Loader<TileA> of_a{p.a_maps, p.a};
  const Loader<TileB> of_b{p.b_maps, p.b};

  if (warp == kConsumerWarps) {
    produce<kGated ? 2 : 1>(p, me, of_b, me.col, eviction_for(p.hints, kEvictB), &Stage::b, stages, ring);
  } else if (warp > kConsumerWarps) {
    produce<1>(p, me, of_a, me.row, Eviction::kNormal, &Stage::a, stages, ring);
  } else {
    if (elect_one()) {
      if (warp == 0) ring.init_full(2, p.stages);
      if (warp == 3) ring.init_empty(kConsumerWarps, p.stages);
      if (warp == 1) of_b.prefetch_maps();
      if (warp == 2) of_a.prefetch_maps();
    }
    __syncwarp();
    sync_threads(kStartBarrier, kThreads);
    if (threadIdx.x == 0) Prefetch::line_of(p.out.at({me.col, me.row, me.item}));  // For the TLB.
    __syncwarp();
    consume(p, me, stages, ring, warp);
  }
  __syncwarp();
  admit_next_kernel();  // Any sooner, and its blocks would crowd onto the idle multiprocessors.
  wait_for_earlier_kernels();
  p.splits > 1 ? sync_cluster() : __syncthreads();
  write(p, me, *reinterpret_cast<BlockSums*>(stages));
  if (p.splits > 1) meet_cluster();  // Others may still be reading this block's sums.
}

}  // namespace speedtrap::cuda
