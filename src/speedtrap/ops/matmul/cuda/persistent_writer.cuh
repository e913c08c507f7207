// Takes a warp's finished 16-bit results to global memory, a patch at a time.
#pragma once

#include "ops/matmul/cuda/persistent_config.cuh"

namespace speedtrap::cuda {
namespace {

class Writer {
 public:
  static constexpr int kAcross = ceil_div(kOutCols, OutPatch::kCols);
  static constexpr int kCount = kAccumulators * kAcross;
  static_assert(4 * kTeam * kCount * sizeof(OutPatch) <= sizeof(Shared::stages));

  SPEEDTRAP_DEVICE Writer(const Params& p, Shared& shared, int warp)
      : p_(p), shared_(shared), warp_(warp) {}

  SPEEDTRAP_DEVICE bool idle() const { return written_ == kCount; }

  // Rounds the sums into half as many registers, which frees the accumulators.
  SPEEDTRAP_DEVICE void take(const Accumulator<kTileN> (&from)[kAccumulators], Box corner) {
#pragma unroll
    for (int i = 0; i < kAccumulators * kOutCols / 4; ++i) {
      const float* const sums = from[i / (kOutCols / 4)].sums + i % (kOutCols / 4) * 2;
      pairs_[i] = pack_pair<Element>(sums[0], sums[1]);
    }
    corner_ = corner, written_ = 0;
  }

  SPEEDTRAP_DEVICE void write_one() {
#pragma unroll
    for (int i = 0; i < kCount; ++i)
      if (i == written_) write(i, free_patch());
    ++written_;
  }

  // After a block's `last` tile its stages are free, and give each patch a place of its own.
  SPEEDTRAP_DEVICE void write_rest(bool last) {
    OutPatch* const spare = reinterpret_cast<OutPatch*>(shared_.stages) + warp_ % (4 * kTeam) * kCount;
#pragma unroll
    for (int i = 0; i < kCount; ++i)
      if (kSchedule != Schedule::deferred || i >= written_) write(i, last ? spare[i] : free_patch());
    written_ = kCount;
  }

 private:
  using Element = std::remove_reference_t<decltype(OutPatch::lines[0][0])>;

  SPEEDTRAP_DEVICE OutPatch& free_patch() {
    if (kAlignedC && lane_index() == 0) tma_wait_stores<kPatches - 1>();
    __syncwarp();
    return shared_.patches[warp_][turn_++ % kPatches];
  }

  SPEEDTRAP_DEVICE void write(int index, OutPatch& patch) {
    const int block = index / kAcross, col = index % kAcross * OutPatch::kCols;
    const int cols = min(OutPatch::kCols, kOutCols - col);
    const Box corner{corner_.x + col, corner_.line + block * 64, corner_.plane};
    patch.fill(pairs_ + (block * kOutCols + col) / 4, cols);
    if (cols == OutPatch::kCols && kAlignedC) {
      patch.send(p_.c, corner, eviction_for(p_.hints, kEvictC));
    } else {
      patch.copy(reinterpret_cast<const Output<Element>&>(p_.out), corner, cols);
      if (kAlignedC && lane_index() == 0) tma_commit_stores();  // An empty group keeps the count in step.
    }
  }

  const Params& p_;
  Shared& shared_;
  const int warp_;
  uint32_t pairs_[kAccumulators * kOutCols / 4];
  Box corner_;
  int written_ = kCount;
  unsigned turn_ = 0;
};

}  // namespace
}  // namespace speedtrap::cuda
