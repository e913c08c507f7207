// The persistent GEMM's consumers: warpgroups that multiply what the producer has loaded.
#pragma once

#include "ops/matmul/cuda/persistent_writer.cuh"

namespace speedtrap::cuda {
namespace {

constexpr int kTeamBarrier = 1, kTurnBarriers = 2;
// Checking on the step before pauses the issuing, which only a short ring repays.
constexpr int kReleaseAfter = kStages < 4 ? 0 : TileA::kSlices - 1;

// One group of wgmma is always queued behind the one that runs. `meanwhile` runs under them.
template <class Meanwhile>
SPEEDTRAP_DEVICE int multiply_job(const Params& p, Shared& shared, Cursor& at, int first_row,
                                  Sums& sums, Meanwhile&& meanwhile) {
  int previous = 0;
  __builtin_assume(p.steps > 0);
#pragma unroll 1
  for (int step = 0; step < p.steps; ++step, at.advance()) {
    const Stage& stage = shared.stages[at.stage];
    shared.pipeline.wait(at);
    wgmma_begin();
#pragma unroll
    for (int k = 0; k < TileA::kSlices; ++k) {
#pragma unroll
      for (int i = 0; i < kAccumulators; ++i)
        sums[i].multiply(stage.a.slice(first_row + 64 * i, k), stage.b.slice(0, k), step || k);
      if (k == kReleaseAfter) {
        wgmma_commit();
        wgmma_wait<1>();
        if (step) shared.pipeline.release(previous);
      }
    }
    if (kReleaseAfter < TileA::kSlices - 1) wgmma_commit();
    previous = at.stage;
    meanwhile();
  }
  return previous;
}

// Tensor cores truncate as they add, and for fp8 keep only 14 bits. So here they sum one stage at
// a time, and the ordinary units add up the stages, while the other consumer multiplies.
SPEEDTRAP_DEVICE void multiply_job_promoted(const Params& p, Shared& shared, Cursor& at,
                                            int first_row, Sums& sums) {
#pragma unroll
  for (auto& accumulator : sums) accumulator = {};
  Accumulator<kTileN> partial;
#pragma unroll 1
  for (int step = 0; step < p.steps; ++step, at.advance()) {
    const Stage& stage = shared.stages[at.stage];
    shared.pipeline.wait(at);
#pragma unroll
    for (int i = 0; i < kAccumulators; ++i) {
      partial.settle();
      wgmma_begin();
#pragma unroll
      for (int k = 0; k < TileA::kSlices; ++k)
        partial.multiply(stage.a.slice(first_row + 64 * i, k), stage.b.slice(0, k), k);
      wgmma_commit();
      wgmma_wait<0>();
      partial.settle();
      if (i == kAccumulators - 1) shared.pipeline.release(at.stage);
#pragma unroll
      for (int j = 0; j < kTileN / 2; ++j) sums[i].sums[j] += partial.sums[j];
    }
  }
}

// `warp` counts the consumers' warps from 0.
SPEEDTRAP_DEVICE void consume(const Params& p, Shared& shared, int warp) {
  const int consumer = warp / 4, first_row = kPingPong ? 0 : consumer * kAccumulators * 64;
  const unsigned stride = job_stride(), lead = kPingPong ? consumer : 0;
  Cursor at{kStages};
  if (lead) at.skip(p.steps);
  Writer writer(p, shared, warp);
  TileEpilogue<kFusion, Out, kTileN, kAccumulators> epilogue;
  Sums sums;

  for (unsigned index = first_job(p) + lead * stride; index < p.jobs;
       index += kPingPong ? 2 * stride : stride) {
    const bool last = index + stride >= p.jobs;
    const auto locate = [&] {
      const Job job = p.job(index, my_rank());
      return Box{job.col, job.row + first_row + warp % 4 * 16, int(job.item * p.splits.value + job.split)};
    };
    // Dividing takes a while, so a build that can wait does it under the last wgmma.
    constexpr bool early = kFusion == Fusion::linear || kFusion == Fusion::scaled ||
                           kSchedule == Schedule::promoted;
    Box corner;
    if constexpr (early) {
      corner = locate();
      epilogue.fetch(p.epilogue, corner.line, corner.x, p.out.rows, p.out.cols);
    }

    if constexpr (kSchedule == Schedule::promoted) {
      multiply_job_promoted(p, shared, at, first_row, sums);
    } else {
      if (kPingPong && index != first_job(p)) sync_threads(kTurnBarriers + consumer, 2 * kWarpgroup);
      const int final_stage = multiply_job(p, shared, at, first_row, sums, [&] {
        if constexpr (kSchedule == Schedule::deferred)
          if (writer.holding()) writer.write_one_held();
      });
      if (kPingPong && !last) arrive_threads(kTurnBarriers + 1 - consumer, 2 * kWarpgroup);
      if constexpr (kPingPong) at.skip(p.steps);
      if constexpr (kSchedule == Schedule::deferred)
        while (writer.holding()) writer.write_one_held();
      if constexpr (!early) corner = locate();
      asm volatile("" : "+r"(corner.x), "+r"(corner.line), "+r"(corner.plane));
      wgmma_wait<0>();
#pragma unroll
      for (auto& accumulator : sums) accumulator.settle();
      shared.pipeline.release(final_stage);
    }

    epilogue.apply(p.epilogue, sums);
    if constexpr (sizeof(Out) == 4) {
#pragma unroll
      for (int i = 0; i < kAccumulators; ++i) {
        const int line = corner.line + 64 * i;
        if constexpr (kSwapped)
          store_transposed(p.out, {line, corner.x, corner.plane}, sums[i]);
        else
          store_directly<kOutCols>(p.out, {corner.x, line, corner.plane}, sums[i]);
      }
    } else if (kSchedule == Schedule::deferred && !last) {
      writer.hold(sums, corner);
    } else {
      if (last) sync_threads(kTeamBarrier, kTeam * kWarpgroup);
      writer.write_now(sums, corner, last);
      if (last) break;  // Tells the compiler that nothing held is still needed.
    }
  }
  if (lane_index() == 0) tma_wait_stores<0>();
}

}  // namespace
}  // namespace speedtrap::cuda
