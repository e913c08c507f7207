// Takes a warp's finished 16-bit results to global memory, a patch at a time.
#pragma once

#include "ops/matmul/cuda/persistent_config.cuh"

namespace speedtrap::cuda {
namespace {

using Sums = Accumulator<kTileN>[kAccumulators];

class Writer {
 public:
  SPEEDTRAP_DEVICE Writer(const Params& p, Shared& shared, int warp)
      : p_(p), shared_(shared), warp_(warp) {}

  // After a block's `last` tile its stages are free, and give each patch a place of its own.
  SPEEDTRAP_DEVICE void write_now(const Sums& sums, Box corner, bool last) {
    OutPatch* spare = reinterpret_cast<OutPatch*>(shared_.stages) + warp_ % (4 * kTeam) * kCount;
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      Pairs pairs;
      round(sums, i, pairs);
      write(pairs, i, corner, last ? spare[i] : free_patch());
    }
  }

  // Rounds the sums into half as many registers, which frees the accumulators.
  SPEEDTRAP_DEVICE void hold(const Sums& sums, Box corner) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) round(sums, i, held_[i]);
    corner_ = corner, written_ = 0;
  }

  SPEEDTRAP_DEVICE bool holding() const { return written_ < kCount; }

  SPEEDTRAP_DEVICE void write_one_held() {
    OutPatch& patch = free_patch();
#pragma unroll
    for (int i = 0; i < kCount; ++i)
      if (i == written_) write(held_[i], i, corner_, patch);
    ++written_;
  }

 private:
  static constexpr int kAcross = ceil_div(kOutCols, OutPatch::kCols);
  static constexpr int kCount = kAccumulators * kAcross;
  static_assert(4 * kTeam * kCount * sizeof(OutPatch) <= sizeof(Shared::stages));
  using Pairs = uint32_t[OutPatch::kCols / 4];

  static SPEEDTRAP_DEVICE int first_col(int index) { return index % kAcross * OutPatch::kCols; }
  static SPEEDTRAP_DEVICE int cols(int index) {
    return min(OutPatch::kCols, kOutCols - first_col(index));
  }

  static SPEEDTRAP_DEVICE void round(const Sums& sums, int index, Pairs& pairs) {
    const float* const from = sums[index / kAcross].sums + first_col(index) / 2;
#pragma unroll
    for (int i = 0; i < OutPatch::kCols / 4; ++i)
      if (i < cols(index) / 4) pairs[i] = pack_pair<Narrow>(from[2 * i], from[2 * i + 1]);
  }

  SPEEDTRAP_DEVICE OutPatch& free_patch() {
    if (kStoresByTma && lane_index() == 0) tma_wait_stores<kPatches - 1>();
    __syncwarp();
    return shared_.patches[warp_][turn_++ % kPatches];
  }

  SPEEDTRAP_DEVICE void write(const Pairs& pairs, int index, Box corner, OutPatch& patch) {
    corner.x += first_col(index), corner.line += index / kAcross * 64;
    const auto& out = reinterpret_cast<const Output<Narrow>&>(p_.out);
    if (kSwapped)
      return patch.transpose_to(out, {corner.line, corner.x, corner.plane}, pairs, cols(index));
    patch.fill(pairs, cols(index));
    if (!kAlignedC) return patch.copy(out, corner, cols(index));
    if (cols(index) == OutPatch::kCols) return patch.send(p_.c, corner, Eviction::kNormal);
    patch.copy_aligned(out, corner, cols(index));
    if (lane_index() == 0) tma_commit_stores();  // Keeps the count in step.
  }

  const Params& p_;
  Shared& shared_;
  const int warp_;
  Pairs held_[kCount];
  Box corner_;
  int written_ = kCount;
  unsigned turn_ = 0;
};

}  // namespace
}  // namespace speedtrap::cuda
