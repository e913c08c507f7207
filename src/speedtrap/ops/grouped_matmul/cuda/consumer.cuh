// The grouped GEMM's consumers: warpgroups that multiply, and write a tile during the next one.
#pragma once

#include "ops/grouped_matmul/cuda/config.cuh"
#include "ops/matmul/cuda/epilogue.cuh"

namespace speedtrap::cuda {
namespace {

using Sums = Accumulator<kTileN>[kAccumulators];

// A warp's rounded results. TMA could not stop at the end of a group, so the warp stores them itself.
class HeldResults {
 public:
  SPEEDTRAP_DEVICE void hold(const Params& p, const GroupedJob& job, int warp, const Sums& sums) {
#pragma unroll
    for (int i = 0; i < kAccumulators * kTileN / 4; ++i) {
      const float* const two = sums[i / (kTileN / 4)].sums + i % (kTileN / 4) * 2;
      pairs_[i] = pack_pair<T>(two[0], two[1]);
    }
    corner_ = {first_col(p, job), job.row + 16 * warp, kAlongK ? job.group : 0};
    row_end_ = job.row_end, written_ = 0;
  }

  SPEEDTRAP_DEVICE bool any() const { return written_ < kCount; }

  SPEEDTRAP_DEVICE void write_one(const Params& p, Patch<T>& patch) {
    const int index = written_++, col = index % kAcross * kCols;
    const Box place{corner_.x + col, corner_.line + index / kAcross * 64 * kConsumers, corner_.plane};
    if (col >= out_cols(p) || place.line >= row_end_) return;
    __syncwarp();
#pragma unroll
    for (int i = 0; i < kCount; ++i)
      if (i == index) patch.fill(pairs_ + i * kCols / 4, kCols);
    Output<T> out = p.out;
    out.rows = row_end_;
    const int cols = min(kCols, out_cols(p));
    out.aligned_to(16) ? patch.copy_aligned(out, place, cols) : patch.copy(out, place, cols);
  }

  SPEEDTRAP_DEVICE void write_all(const Params& p, Patch<T>& patch) {
#pragma unroll 1
    while (any()) write_one(p, patch);
  }

 private:
  static constexpr int kCols = Patch<T>::kCols, kAcross = kTileN / kCols;
  static constexpr int kCount = kAccumulators * kAcross;

  uint32_t pairs_[kAccumulators * kTileN / 4];
  Box corner_;
  int row_end_, written_ = kCount;
};

// Where groups cut k, a job's last stage runs on into the next group. Each panel has a line for
// each k, so those lines are zeroed: in both operands, since zero times NaN is not zero.
SPEEDTRAP_DEVICE void zero_lines_from(int first, Stage& stage) {
  constexpr int kPerLine = kLineBytes / sizeof(uint4);
  uint4* const memory = reinterpret_cast<uint4*>(&stage);
#pragma unroll 1
  for (int i = threadIdx.x; i < sizeof(Stage) / sizeof(uint4); i += 32 * kConsumerWarps)
    if (i / kPerLine % TileA::kDepth >= first) memory[i] = {};
  fence_async_proxy();
  sync_threads(1, 32 * kConsumerWarps);
}

// Sums `depth` values of k into the first `Used` accumulators. With none, it only frees the stages,
// and the other consumer has the tensor cores alone.
template <int Used, class Meanwhile>
SPEEDTRAP_DEVICE void multiply(int depth, Shared& shared, Cursor& at, int first_row, Sums& sums,
                               Meanwhile&& meanwhile) {
  int previous = -1;
#pragma unroll 1
  do {
    Stage& stage = shared.stages[at.stage];
    shared.pipeline.wait(at);
    if constexpr (Used > 0) {
      if (kAlongK && depth < TileA::kDepth) zero_lines_from(depth, stage);
      if (kGathers) fence_async_proxy();
      wgmma_begin();
#pragma unroll
      for (int k = 0; k < TileA::kSlices; ++k)
#pragma unroll
        for (int i = 0; i < Used; ++i)
          sums[i].multiply(stage.a.slice(first_row + 64 * kConsumers * i, k), stage.b.slice(0, k),
                           previous >= 0 || k);
      wgmma_commit();
      wgmma_wait<1>();
      if (previous >= 0) shared.pipeline.release(previous);
      previous = at.stage;
    } else {
      __syncwarp();
      shared.pipeline.release(at.stage);
    }
    meanwhile();
    depth -= TileA::kDepth, at.advance();
  } while (depth > 0);
  if constexpr (Used > 0) {
    wgmma_wait<0>();
#pragma unroll
    for (auto& accumulator : sums) accumulator.settle();
    shared.pipeline.release(previous);
  }
}

SPEEDTRAP_DEVICE void consume(const Params& p, Shared& shared, int warp) {
  Cursor at{kStages};
  const int first_row = warp / 4 * 64;
  Patch<T>& patch = shared.patches[warp];
  HeldResults held;
  Sums sums;
  const auto meanwhile = [&] {
    if (!kForFewRows && held.any()) held.write_one(p, patch);
  };
  for (;;) {
    shared.pipeline.wait(at);
    const GroupedJob job = shared.jobs[at.stage];
    if (job.group < 0) break;
    const int depth = uniform(job.k_end - job.k_begin);
    const int rows = kAlongK ? kTileM : uniform(job.row_end - job.row) - first_row;
    if (rows <= 0 || depth == 0) {
      multiply<0>(depth, shared, at, first_row, sums, meanwhile);
#pragma unroll
      for (auto& accumulator : sums) accumulator = {};
    } else if (kAccumulators == 1 || rows <= 64 * kConsumers) {
      multiply<1>(depth, shared, at, first_row, sums, meanwhile);
    } else {
      multiply<kAccumulators>(depth, shared, at, first_row, sums, meanwhile);
    }
    if (!kForFewRows) held.write_all(p, patch);
    if (!kAlongK && p.gate) apply_gate<T>(p.gate, sums);
    held.hold(p, job, warp, sums);
    if (kForFewRows) held.write_all(p, patch);
  }
  __syncwarp();
  shared.pipeline.release(at.stage);
  if (!kForFewRows) held.write_all(p, patch);
}

}  // namespace
}  // namespace speedtrap::cuda
