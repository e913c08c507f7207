// TF32 products of a row-major b. wgmma takes 32-bit operands from shared memory only if they are
// K-major, but its A may come from registers. So the build is swapped, and b passes through them.
#pragma once

#include "native/cuda/wgmma_registers.cuh"
#include "ops/matmul/cuda/persistent_config.cuh"

namespace speedtrap::cuda {
namespace {

constexpr bool kTransposesA = std::is_same_v<In, tf32> && !TileA::kKMajor;
static_assert(!kTransposesA || (kSwapped && kAccumulators == 1 && kSchedule == Schedule::plain));

// A thread's two rows of the accumulator are this row of its consumer's 64, and the next. That makes
// them one 8-byte load, and spreads half a warp's loads over all banks.
SPEEDTRAP_DEVICE int first_of_two_rows(int warp) {
  const int quad = lane_index() / 4;
  return warp % 4 / 2 * 32 + warp % 2 * 8 + quad / 2 % 2 * 16 + quad / 4 * 4 + quad % 2 * 2;
}

// One consumer loads its fragment while the other multiplies.
template <int N>
SPEEDTRAP_DEVICE void multiply_job_transposing(const Params& p, int steps, Shared& shared,
                                               Cursor& at, int warp, Accumulator<N>& sums) {
  constexpr int kDepth = TileA::kDepth;
  const int row = warp / 4 * 64 + first_of_two_rows(warp);
#pragma unroll 1
  for (int step = 0; step < steps; ++step, at.advance()) {
    const Stage& stage = shared.stages[at.stage];
    shared.pipeline.wait(at);
    Fragment<In, 2 * kDepth> a;
#pragma unroll
    for (int i = 0; i < kDepth / 4; ++i) {
      const int k = 4 * i + lane_index() % 4;
      const auto& line = stage.a.lines[row / kDepth * kDepth + k];
      const uint2 two = reinterpret_cast<const uint2&>(line[row % kDepth ^ k % 8 * 4]);
      a.pairs[2 * i] = two.x, a.pairs[2 * i + 1] = two.y;
    }
    a.settle(), sums.settle();
    wgmma_begin();
#pragma unroll
    for (int k = 0; k < TileA::kSlices; ++k) multiply(sums, a, k, stage.b.slice(0, k), step || k);
    wgmma_commit();
    wgmma_wait<0>();
    sums.settle();
    release(p, shared, at.stage);
  }
}

// `corner` is the warp's in the swapped product, as if its rows were in their usual order.
template <class T, int N>
SPEEDTRAP_DEVICE void store_row_pairs(const Output<T>& out, Box corner, int warp,
                                      const Accumulator<N>& from) {
  const int col = corner.line - warp % 4 * 16 + first_of_two_rows(warp), first = corner.x + from.col(0);
  T* const to = out.at({col, first, corner.plane});
  const bool paired = out.aligned_to(sizeof(float2));
  const int room = col < out.cols ? out.rows - first : 0;
#pragma unroll
  for (int i = 0; i < N / 4; ++i) {
    const int row = i / 2 * 8 + i % 2;
    const float2 two{from.sums[i / 2 * 4 + i % 2], from.sums[i / 2 * 4 + i % 2 + 2]};
    T* const place = to + row * out.row_stride;
    if (row >= room) continue;
    if (paired) {
      *reinterpret_cast<float2*>(place) = two;
    } else {
      place[0] = two.x;
      if (col + 1 < out.cols) place[1] = two.y;
    }
  }
}

}  // namespace
}  // namespace speedtrap::cuda
