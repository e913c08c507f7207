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
    // Stream-K's partial sums lie all over the stages.
    kStreamK ? sync_threads(kTeamBarrier, kTeam * kWarpgroup) : sync_warpgroup();
    if constexpr (kSwapped) {
      fill_spares_transposed(sums);
    } else {
#pragma unroll
      for (int i = 0; i < Results::kCount; ++i) {
        Pairs pairs;
        Results::round(sums, i, pairs);
        spare(i, warp_ % 4).fill(pairs, Results::cols(i));
      }
    }
    if (kAlignedC) fence_async_proxy();  // One for all patches, since it is slow.
    kSwapped ? sync_warpgroup() : __syncwarp();
    kSwapped ? send_spares_transposed(corner) : send_spares(corner);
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

  // Whether TMA writes that patch.
  static SPEEDTRAP_DEVICE bool is_sent(int index) {
    return kStoresByTma && Results::cols(index) == OutPatch::kCols;
  }

  SPEEDTRAP_DEVICE void sync_warpgroup() { sync_threads(kWarpgroupBarriers + warp_ / 4, kWarpgroup); }

  // Where `write_last` keeps a patch of the warpgroup's `warp`th warp.
  SPEEDTRAP_DEVICE OutPatch& spare(int index, int warp) {
    const int accumulator = warp_ / 4 % kTeam * kAccumulators + index / Results::kAcross;
    TileA& tile = shared_.stages[index % Results::kAcross].a;
    return reinterpret_cast<OutPatch&>(tile.lines[64 * accumulator + OutPatch::kRows * warp]);
  }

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

  SPEEDTRAP_DEVICE void send_spares(Box corner) {
    if (kAlignedC && lane_index() == 0) {
#pragma unroll
      for (int i = 0; i < Results::kCount; ++i)
        if (is_sent(i)) tma_store(p_.c, Results::corner(corner, i), spare(i, warp_ % 4).lines);
      tma_commit_stores();
    }
#pragma unroll
    for (int i = 0; i < Results::kCount; ++i)
      if (!is_sent(i)) copy(spare(i, warp_ % 4), i, corner);
  }

  // A warp alone has only 32 bytes of each row of c. The four of a warpgroup put whole lines together,
  // and each 16 columns of an accumulator become a patch.
  SPEEDTRAP_DEVICE void fill_spares_transposed(const Sums& sums) {
    const int lane = lane_index(), row = lane / 16 * 8 + lane % 8, col = warp_ % 4 * 16 + lane / 8 % 2 * 8;
#pragma unroll
    for (int i = 0; i < kAccumulators; ++i)
#pragma unroll
      for (int first = 0; first < kTileN; first += OutPatch::kRows) {
        const float* const x = sums[i].sums + first / 2;
        uint32_t pairs[4];
#pragma unroll
        for (int j = 0; j < 4; ++j) pairs[j] = pack_pair<Narrow>(x[2 * j], x[2 * j + 1]);
        OutPatch& patch = spare(i * Results::kAcross + first / 64, first % 64 / OutPatch::kRows);
        store_matrices_transposed(&patch.at(row, col), pairs);
      }
  }

  // Each warp takes every fourth patch. That of a narrowed tile's last 8 rows is too short for TMA.
  SPEEDTRAP_DEVICE void send_spares_transposed(Box corner) {
    const int warp = warp_ % 4, own = warp * OutPatch::kRows;
#pragma unroll
    for (int i = 0; i < Results::kCount; ++i) {
      const Box from = Results::corner(corner, i), to{from.line - own, from.x + own, from.plane};
      const int rows = tile_cols(p_) - Results::first_col(i) - own;
      if (rows >= OutPatch::kRows && lane_index() == 0) tma_store(p_.c, to, spare(i, warp).lines);
      if (kCanNarrow && i % Results::kAcross == Results::kAcross - 1 && rows == 8)
        spare(i, warp).copy_aligned(out_of(corner), to, OutPatch::kCols);
    }
    if (lane_index() == 0) tma_commit_stores();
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
