// Takes a warp's finished 16-bit results to global memory, a patch at a time.
#pragma once

#include "ops/matmul/cuda/persistent_config.cuh"

namespace speedtrap::cuda {
namespace {

using Pairs = uint32_t[OutPatch::kCols / 4];

SPEEDTRAP_DEVICE const CUtensorMap& aux_map(const Params& p) {
  return reinterpret_cast<const CUtensorMap&>(p.tail);
}

// How the first `Cols` columns of a warp's sums divide into patches.
template <int Cols>
struct Patches {
  static constexpr int kAcross = ceil_div(Cols, OutPatch::kCols), kCount = kAccumulators * kAcross;

  static SPEEDTRAP_DEVICE int first_col(int index) { return index % kAcross * OutPatch::kCols; }
  static SPEEDTRAP_DEVICE int cols(int index) { return min(OutPatch::kCols, Cols - first_col(index)); }

  static SPEEDTRAP_DEVICE Box corner(Box of_warp, int index) {
    return {of_warp.x + first_col(index), of_warp.line + index / kAcross * 64, of_warp.plane};
  }

  static SPEEDTRAP_DEVICE void round(const Sums& sums, int index, Pairs& pairs) {
    const float* const from = sums[index / kAcross].sums + first_col(index) / 2;
#pragma unroll
    for (int i = 0; i < OutPatch::kCols / 4; ++i)
      if (i < cols(index) / 4) pairs[i] = pack_pair<Narrow>(from[2 * i], from[2 * i + 1]);
  }
};

// What it holds, to be written during the next tile, is the results. A build that keeps the
// activation's input holds that instead.
class Writer {
 public:
  SPEEDTRAP_DEVICE Writer(const Params& p, Shared& shared, int warp)
      : p_(p), shared_(shared), warp_(warp) {}

  SPEEDTRAP_DEVICE void write_now(const Sums& sums, Box corner) {
#pragma unroll
    for (int i = 0; i < Results::kCount; ++i) {
      Pairs pairs;
      Results::round(sums, i, pairs);
      write(pairs, i, corner, free_patch());
    }
  }

  // After a block's last tile its stages are free, and give each patch a place of its own.
  SPEEDTRAP_DEVICE void write_last(const Sums& sums, Box corner) {
    sync_threads(kTeamBarrier, kTeam * kWarpgroup);
    if constexpr (kSwapped) return write_last_transposed(sums, corner);
    OutPatch* const own = spare_patches() + warp_ % (4 * kTeam) * Results::kCount;
#pragma unroll
    for (int i = 0; i < Results::kCount; ++i) {
      Pairs pairs;
      Results::round(sums, i, pairs);
      own[i].fill(pairs, Results::cols(i));
    }
    if (kAlignedC) fence_async_proxy(), __syncwarp();  // One for all patches, since it is slow.
    if (kAlignedC && lane_index() == 0) {
#pragma unroll
      for (int i = 0; i < Results::kCount; ++i)
        if (is_sent(i)) tma_store(p_.c, Results::corner(corner, i), own[i].lines);
      tma_commit_stores();
    }
#pragma unroll
    for (int i = 0; i < Results::kCount; ++i)
      if (!is_sent(i)) copy(own[i], i, corner);
  }

  // Rounds the sums into half as many registers, which frees the accumulators.
  SPEEDTRAP_DEVICE void hold(const Sums& sums, Box corner) {
#pragma unroll
    for (int i = 0; i < Held::kCount; ++i) Held::round(sums, i, held_[i]);
    corner_ = corner, written_ = 0;
  }

  SPEEDTRAP_DEVICE bool holding() const { return written_ < Held::kCount; }

  SPEEDTRAP_DEVICE void write_one_held() {
    OutPatch& patch = free_patch();
#pragma unroll
    for (int i = 0; i < Held::kCount; ++i)
      if (i == written_) kKeeps ? keep(held_[i], i, corner_, patch) : write(held_[i], i, corner_, patch);
    ++written_;
  }

  SPEEDTRAP_DEVICE void keep_now(const Sums& sums, Box corner) {
#pragma unroll
    for (int i = 0; i < Held::kCount; ++i) {
      Pairs pairs;
      Held::round(sums, i, pairs);
      keep(pairs, i, corner, free_patch());
    }
  }

 private:
  using Results = Patches<kOutCols>;
  using Held = Patches<kKeeps ? kTileN : kOutCols>;
  static_assert(4 * kTeam * Results::kCount * sizeof(OutPatch) <= sizeof(Shared::stages));

  // Whether TMA writes that patch.
  static SPEEDTRAP_DEVICE bool is_sent(int index) {
    return kStoresByTma && Results::cols(index) == OutPatch::kCols;
  }

  SPEEDTRAP_DEVICE OutPatch* spare_patches() { return reinterpret_cast<OutPatch*>(shared_.stages); }

  SPEEDTRAP_DEVICE OutPatch& free_patch() {
    if (kStoresByTma && lane_index() == 0) tma_wait_stores<kPatches - 1>();
    __syncwarp();
    return shared_.patches[warp_][turn_++ % kPatches];
  }

  // c as far as the tile reaches.
  SPEEDTRAP_DEVICE Output<Narrow> out_of(Box corner) const {
    auto out = reinterpret_cast<const Output<Narrow>&>(p_.out);
    int& end = kSwapped ? out.rows : out.cols;
    if (kCanNarrow) end = min(end, corner.x + p_.tile_cols);
    return out;
  }

  SPEEDTRAP_DEVICE void copy(OutPatch& patch, int index, Box corner) {
    if constexpr (kAlignedC)
      patch.copy_aligned(out_of(corner), Results::corner(corner, index), Results::cols(index));
    else
      patch.copy(out_of(corner), Results::corner(corner, index), Results::cols(index));
  }

  SPEEDTRAP_DEVICE void write(const Pairs& pairs, int index, Box corner, OutPatch& patch) {
    const Box at = Results::corner(corner, index);
    if (kSwapped)
      return patch.transpose_to(out_of(corner), {at.line, at.x, at.plane}, pairs, Results::cols(index));
    patch.fill(pairs, Results::cols(index));
    if (is_sent(index)) return patch.send(p_.c, at, Eviction::kNormal);
    copy(patch, index, corner);
    if (kStoresByTma && lane_index() == 0) tma_commit_stores();  // Keeps the count in step.
  }

  SPEEDTRAP_DEVICE void keep(const Pairs& pairs, int index, Box corner, OutPatch& patch) {
    Box at = Held::corner(corner, index);
    if (Held::first_col(index) >= kOutCols) at.x -= kOutCols, at.plane = 1;
    patch.fill(pairs, OutPatch::kCols);
    patch.send(aux_map(p_), at, Eviction::kFirst);
  }

  // A warp alone has only 32 bytes of each row of c. The four of a warpgroup put whole lines together.
  SPEEDTRAP_DEVICE void write_last_transposed(const Sums& sums, Box corner) {
    constexpr int kEach = kTileN / OutPatch::kRows;
    OutPatch* const own = spare_patches() + warp_ / 4 % kTeam * kAccumulators * kEach;
    const int lane = lane_index(), row = lane / 16 * 8 + lane % 8, col = warp_ % 4 * 16 + lane / 8 % 2 * 8;
#pragma unroll
    for (int i = 0; i < kAccumulators * kEach; ++i) {
      const float* const x = sums[i / kEach].sums + i % kEach * 8;
      uint32_t pairs[4];
#pragma unroll
      for (int j = 0; j < 4; ++j) pairs[j] = pack_pair<Narrow>(x[2 * j], x[2 * j + 1]);
      store_matrices_transposed(&own[i].at(row, col), pairs);
    }
    fence_async_proxy();
    sync_threads(kWarpgroupBarriers + warp_ / 4, kWarpgroup);
    if (warp_ % 4 || lane) return;
    for (int i = 0; i < kAccumulators; ++i)
      tma_store(p_.c, {corner.line + 64 * i, corner.x, corner.plane}, own[i * kEach].lines);
    tma_commit_stores();
  }

  const Params& p_;
  Shared& shared_;
  const int warp_;
  Pairs held_[Held::kCount];
  Box corner_;
  int written_ = Held::kCount;
  unsigned turn_ = 0;
};

}  // namespace
}  // namespace speedtrap::cuda
