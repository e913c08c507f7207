// The persistent GEMM's consumers: warpgroups that multiply what the producers have loaded.
#pragma once

#include "ops/matmul/cuda/persistent_combiner.cuh"
#include "ops/matmul/cuda/persistent_fixup.cuh"
#include "ops/matmul/cuda/persistent_tf32.cuh"

namespace speedtrap::cuda {
namespace {

// A stage is released once the wgmmas that read it are done. Waiting for that stalls the issue of
// the next ones, so it is done early in a step only if stages are scarce.
constexpr int kReleaseAfter = kStages < 4 ? 0 : TileA::kSlices - 1;

// The step of a block's last tile before which a consumer waits for the one before it.
SPEEDTRAP_DEVICE int staggered_step(const Params& p) {
  return max(p.steps - min(p.stagger, kStages - 1), 1);
}

// The mainloop. One group of wgmma is always queued behind the one that runs, and `meanwhile` is
// called with the next step while they do. Returns the last stage, which the caller must release.
template <int Width = kTileN, class Meanwhile>
SPEEDTRAP_DEVICE int multiply_job(const Params& p, int steps, Shared& shared, Cursor& at,
                                  int first_row, Sums& sums, Meanwhile&& meanwhile) {
  int previous = 0;
  __builtin_assume(steps > 0);
#pragma unroll 1
  for (int step = 0; step < steps; ++step, at.advance()) {
    const Stage& stage = shared.stages[at.stage];
    shared.pipeline.wait(at);
    wgmma_begin();
#pragma unroll
    for (int k = 0; k < TileA::kSlices; ++k) {
#pragma unroll
      for (int i = 0; i < kAccumulators; ++i)
        sums[i].template multiply<Width>(stage.a.slice(first_row + 64 * i, k), stage.b.slice(0, k),
                                         step || k);
      if (k == kReleaseAfter) {
        wgmma_commit();
        wgmma_wait<1>();
        if (step) release(p, shared, previous);
      }
    }
    if (kReleaseAfter < TileA::kSlices - 1) wgmma_commit();
    previous = at.stage;
    meanwhile(step + 1);
  }
  return previous;
}

SPEEDTRAP_DEVICE void await_sums(const Params& p, Shared& shared, int final_stage, Sums& sums) {
  wgmma_wait<0>();
#pragma unroll
  for (auto& accumulator : sums) accumulator.settle();
  release(p, shared, final_stage);
}

// Tensor cores truncate as they add, and for fp8 keep only 14 bits. So here they sum one stage at
// a time, and the ordinary units add up the stages, while the other consumer multiplies.
SPEEDTRAP_DEVICE void multiply_job_promoted(const Params& p, int steps, Shared& shared, Cursor& at,
                                            int first_row, Sums& sums) {
  Accumulator<kTileN> partial;
#pragma unroll 1
  for (int step = 0; step < steps; ++step, at.advance()) {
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
      if (i == kAccumulators - 1) release(p, shared, at.stage);
#pragma unroll
      for (int j = 0; j < kTileN / 2; ++j) sums[i].sums[j] += partial.sums[j];
    }
  }
}

// For fp32 operands in bf16 pieces: how many steps at the start of a job can be summed on the tensor
// cores with no promotion. The first five products of pieces are 2^8 times smaller than the last,
// and so is their truncation error, until a long K makes up for that. One step loses nothing.
SPEEDTRAP_DEVICE int minor_steps(const Params& p, int split) {
  constexpr int kLongestK = 16384;
  if (p.piece_steps > kLongestK / TileA::kDepth) return 1;
  return max(1, min(5 * p.piece_steps - split * p.steps, p.steps));
}

template <class OwnWriter>
SPEEDTRAP_DEVICE void write_all_held(OwnWriter& writer) {
#pragma unroll 1
  while (writer.holding()) writer.write_one_held();
}

// `warp` counts the consumers' warps from 0.
template <class OwnWriter = std::conditional_t<kReadsAux, Combiner, Writer>>
SPEEDTRAP_DEVICE void consume(const Params& p, Shared& shared, int warp) {
  const int consumer = warp / 4, first_row = kPingPong ? 0 : consumer * kAccumulators * 64;
  const unsigned skipped = kPingPong ? consumer : 0;
  Cursor at{kStages};
  if (skipped) at.skip(p.steps);
  OwnWriter writer(p, shared, warp);
  TileEpilogue<kFusion, Out, kTileN, kAccumulators> epilogue;
  Sums sums;

  for (TileScheduler tiles(p, p.cluster, skipped); tiles.more(); tiles.advance(kPingPong ? 2 : 1)) {
    const bool last = tiles.last();
    Box corner;
    const auto locate = [&] {
      const Job job = tiles.job();
      corner = {job.col, job.row + first_row + warp % 4 * 16, int(job.item * p.splits.value + job.split)};
      epilogue.fetch(p.epilogue, corner.line, corner.x, p.out.rows, p.out.cols);
    };
    // Locating the tile takes divisions, which are done while the last wgmma runs. But an epilogue
    // that must load from there starts first, if there are registers to spare.
    constexpr bool early = (kFusion == Fusion::linear && !kReadsAux) || kFusion == Fusion::scaled ||
                           kSchedule == Schedule::promoted || kTransposesA;
    if constexpr (early) locate();

    if constexpr (kSchedule == Schedule::promoted) {
      const int minor = kFromPieces ? minor_steps(p, tiles.job().split) : 0;
      if constexpr (kFromPieces) {
        await_sums(p, shared, multiply_job(p, minor, shared, at, first_row, sums, [](int) {}), sums);
      } else {
#pragma unroll
        for (auto& accumulator : sums) accumulator = {};
      }
      multiply_job_promoted(p, tiles.steps() - minor, shared, at, first_row, sums);
    } else if constexpr (kTransposesA) {
      multiply_job_transposing(p, tiles.steps(), shared, at, warp, sums[0]);
    } else {
      if (kPingPong && !tiles.first()) sync_threads(kTurnBarriers + consumer, 2 * kWarpgroup);
      const int waits_at = kStaggers && last && consumer ? staggered_step(p) : 0;
      const auto meanwhile = [&](int next_step) {
        if constexpr (kDefers)
          if (writer.holding()) writer.write_one_held();
        if (kStaggers && next_step == waits_at) sync_threads(kTurnBarriers + consumer - 1, 2 * kWarpgroup);
      };
      const int final_stage =
          tile_cols(p) < kOutCols
              ? multiply_job<kTileN - 8>(p, tiles.steps(), shared, at, first_row, sums, meanwhile)
              : multiply_job(p, tiles.steps(), shared, at, first_row, sums, meanwhile);
      if (kStaggers && last && consumer < kTeam - 1) arrive_threads(kTurnBarriers + consumer, 2 * kWarpgroup);
      if (kPingPong && !last) arrive_threads(kTurnBarriers + 1 - consumer, 2 * kWarpgroup);
      if constexpr (kPingPong) at.skip(p.steps);
      if constexpr (kDefers) write_all_held(writer);
      if constexpr (!early) locate();
      asm volatile("" : "+r"(corner.x), "+r"(corner.line), "+r"(corner.plane));
      await_sums(p, shared, final_stage, sums);
    }

    if (tiles.is_peer()) {
      store_partials(tiles, sums);
      continue;
    }
    if (tiles.is_owner()) add_partials(tiles, shared, at, sums);
    epilogue.scale_or_add_bias(sums);
    if constexpr (kKeeps) kDefers && !last ? writer.hold(sums, corner) : writer.keep_now(sums, corner);
    if constexpr (!kReadsAux) epilogue.activate(p.epilogue, sums);
    if constexpr (kTransposesA) {
      store_row_pairs(p.out, corner, warp, sums[0]);
    } else if constexpr (sizeof(Out) == 4) {
#pragma unroll
      for (int i = 0; i < kAccumulators; ++i) {
        const int line = corner.line + 64 * i;
        if constexpr (kSwapped)
          store_transposed(p.out, {line, corner.x, corner.plane}, sums[i]);
        else
          store_directly<kOutCols>(p.out, {corner.x, line, corner.plane}, sums[i]);
      }
    } else if constexpr (kReadsAux) {
      writer.hold(sums, corner);
      if (!kDefers || last) write_all_held(writer);
      if (last) break;
    } else if (last) {
      writer.write_last(sums, corner);
      break;  // Tells the compiler that nothing held is still needed.
    } else {
      kDefers && !kKeeps ? writer.hold(sums, corner) : writer.write_now(sums, corner);
    }
  }
  if (lane_index() == 0) tma_wait_stores<0>();
}

}  // namespace
}  // namespace speedtrap::cuda
