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

  // After a block's last tile, the rows of A that this warpgroup multiplied are free in every stage.
  // They give each patch a place of its own, while other consumers may still be multiplying.
  SPEEDTRAP_DEVICE void write_last(const Sums& sums, Box corner) {
    kStaggers ? sync_warpgroup() : sync_threads(kTeamBarrier, kTeam * kWarpgroup);
#pragma unroll
    for (int i = 0; i < Results::kCount; ++i) {
      Pairs pairs;
      Results::round(sums, i, pairs);
      fill(spare(i), pairs, i);
    }
    publish_patches();  // Once for all patches, since it is slow.
    if (kAlignedC && lane_index() == 0) {
#pragma unroll
      for (int i = 0; i < Results::kCount; ++i)
        if (is_whole(i)) tma_store(p_.c, box_of(corner, i), spare(i).lines);
      tma_commit_stores();
    }
#pragma unroll
    for (int i = 0; i < Results::kCount; ++i)
      if (!is_whole(i)) copy(spare(i), i, corner);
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
  static_assert(Results::kAcross <= kStages);

  // The first of this warp's rows among those of its warpgroup.
  SPEEDTRAP_DEVICE int first_row() const { return warp_ % 4 * OutPatch::kRows; }

  SPEEDTRAP_DEVICE void sync_warpgroup() { sync_threads(kWarpgroupBarriers + warp_ / 4, kWarpgroup); }
  SPEEDTRAP_DEVICE void sync_fillers() { kSwapped ? sync_warpgroup() : __syncwarp(); }

  // Where `write_last` keeps a patch.
  SPEEDTRAP_DEVICE OutPatch& spare(int index) {
    const int accumulator = warp_ / 4 % kTeam * kAccumulators + index / Results::kAcross;
    TileA& tile = shared_.stages[index % Results::kAcross].a;
    return reinterpret_cast<OutPatch&>(tile.lines[64 * accumulator + first_row()]);
  }

  SPEEDTRAP_DEVICE OutPatch& free_patch() {
    if (kAlignedC && lane_index() == 0) tma_wait_stores<kPatches - 1>();
    sync_fillers();
    return shared_.patches[turn_++ % kPatches][warp_];
  }

  // Swapped, a warp alone has only 32 bytes of each row of c. So the four of a warpgroup, whose
  // patches lie in a row, put whole lines together: each patch takes 16 columns of the accumulator.
  SPEEDTRAP_DEVICE void fill(OutPatch& own, const Pairs& pairs, int index) {
    if (!kSwapped) return own.fill(pairs, Results::cols(index));
#pragma unroll
    for (int warp = 0; warp < Results::cols(index) / OutPatch::kRows; ++warp)
      (&own)[warp - warp_ % 4].fill_transposed(first_row(), pairs + 4 * warp);
  }

  SPEEDTRAP_DEVICE void publish_patches() {
    if (kAlignedC) fence_async_proxy();
    sync_fillers();
  }

  // Where in c a filled patch belongs.
  SPEEDTRAP_DEVICE Box box_of(Box corner, int index) const {
    const Box at = Results::corner(corner, index);
    return kSwapped ? Box{at.line - first_row(), at.x + first_row(), at.plane} : at;
  }

  // Whether all of a filled patch lies in the tile, so that TMA can write it.
  SPEEDTRAP_DEVICE bool is_whole(int index) const {
    if (kAlignedC && Results::cols(index) == OutPatch::kCols) return true;
    return kSwapped && Results::first_col(index) + first_row() + OutPatch::kRows <= tile_cols(p_);
  }

  // c as far as the tile reaches.
  SPEEDTRAP_DEVICE Output<Narrow> out_of(Box corner) const {
    auto out = reinterpret_cast<const Output<Narrow>&>(p_.out);
    int& end = kSwapped ? out.rows : out.cols;
    if (kCanNarrow || kSwapped) end = min(end, corner.x + tile_cols(p_));
    return out;
  }

  SPEEDTRAP_DEVICE void copy(OutPatch& patch, int index, Box corner) {
    const int cols = kSwapped ? OutPatch::kCols : Results::cols(index);
    if constexpr (kAlignedC)
      patch.copy_aligned(out_of(corner), box_of(corner, index), cols);
    else
      patch.copy(out_of(corner), box_of(corner, index), cols);
  }

  SPEEDTRAP_DEVICE void write(const Pairs& pairs, int index, Box corner, OutPatch& patch) {
    fill(patch, pairs, index);
    if (kSwapped || is_whole(index)) publish_patches();
    if (!is_whole(index))
      copy(patch, index, corner);
    else if (lane_index() == 0)
      tma_store(p_.c, box_of(corner, index), patch.lines);
    if (kAlignedC && lane_index() == 0) tma_commit_stores();  // Even none, to keep the count in step.
  }

  SPEEDTRAP_DEVICE void keep(const Pairs& pairs, int index, Box corner, OutPatch& patch) {
    Box at = Held::corner(corner, index);
    if (Held::first_col(index) >= kOutCols) at.x -= kOutCols, at.plane = 1;
    patch.fill(pairs, OutPatch::kCols);
    patch.send(aux_map(p_), at, Eviction::kFirst);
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
