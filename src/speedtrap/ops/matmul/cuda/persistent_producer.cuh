// The persistent GEMM's producer: one thread that keeps the ring of stages full.
#pragma once

#include "ops/matmul/cuda/persistent_fixup.cuh"

namespace speedtrap::cuda {
namespace {

struct Source {
  int k, plane_a, plane_b;
};

SPEEDTRAP_DEVICE Source source_of(const Params& p, const Job& job, int step) {
  step += job.split * p.steps;
  const int a = job.item * p.a_batched, b = job.item * p.b_batched;
  if constexpr (!kFromPieces) return {step * TileA::kDepth, a, b};
  // Six products of pieces (0 is the largest), the smallest first: 2*0, 0*2, 1*1, 1*0, 0*1, 0*0.
  // A last split that overhangs reads beyond K, where all is zero.
  const int product = min(step / p.piece_steps, 5);
  return {(step - product * p.piece_steps) * TileA::kDepth, 3 * a + (0x001102 >> 4 * product & 3),
          3 * b + (0x010120 >> 4 * product & 3)};
}

// All that arrives in a stage, from this block's loads and from those of the others.
SPEEDTRAP_DEVICE int stage_bytes(const Params& p, const Job& job) {
  int bytes = kGated ? 2 * LoaderB{p.b}.bytes(job.col, 0) : 0;
  for (int part = 0; part < kClusterN; ++part) bytes += LoaderA{p.a}.bytes(job.row, part);
  for (int part = 0; part < kClusterM && !kGated; ++part) bytes += LoaderB{p.b}.bytes(job.col, part);
  return bytes;
}

SPEEDTRAP_DEVICE void produce(const Params& p, Shared& shared) {
  const int rank = my_rank(), rank_m = rank % kClusterM, rank_n = rank / kClusterM;
  uint16_t my_row = 0, my_column = 0;  // The blocks to multicast to; none if it is only this one.
  if (kClusterN > 1)
    for (int n = 0; n < kClusterN; ++n) my_row |= 1 << (n * kClusterM + rank_m);
  if (kClusterM > 1) my_column = ((1 << kClusterM) - 1) << rank_n * kClusterM;
  const Eviction evict_a = eviction_for(p.hints, kEvictA), evict_b = eviction_for(p.hints, kEvictB);

  Cursor at{kStages};
  bool backwards = false;  // A job starts at the end of K where the last stopped, still in L2.
  for (TileScheduler tiles(p); tiles.more(); tiles.advance()) {
    const Job job = tiles.job();
    const int bytes = stage_bytes(p, job), first = tiles.first_step(), end = first + tiles.steps();
    if (kStreamK || tiles.first()) wait_for_earlier_kernels();
#pragma unroll 1
    for (int step = first; step < end; ++step, at.advance()) {
      const Source from = source_of(p, job, backwards ? p.steps - 1 - step : step);
      Stage& stage = shared.stages[at.stage];
      Barrier& full = shared.pipeline.acquire(at, bytes);
      LoaderA{p.a}.load(stage.a, job.row, from.k, full, from.plane_a, rank_n, my_row, evict_a);
      if constexpr (kGated) {  // The tile's two parts are the same columns of b's two halves.
        for (int half = rank_m; half < 2; half += kClusterM)
          LoaderB{p.b}.load(stage.b, job.col - half * kOutCols, from.k, full, half, half,
                            my_column, evict_b);
      } else {
        LoaderB{p.b}.load(stage.b, job.col, from.k, full, from.plane_b, rank_m, my_column,
                          evict_b);
      }
    }
    backwards ^= !kFromPieces && tiles.whole();
    if (tiles.is_owner()) load_partials(tiles, shared, at);
  }
  shared.pipeline.finish(at);
}

}  // namespace
}  // namespace speedtrap::cuda
