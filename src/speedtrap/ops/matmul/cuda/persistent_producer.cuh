// The persistent GEMM's producers, which keep the ring of stages full. Each operand has a thread of
// its own in a warp of its own: one thread for both takes longer over a step than a small tile does.
#pragma once

#include "ops/matmul/cuda/persistent_fixup.cuh"

namespace speedtrap::cuda {
namespace {

// Without `Clustered`, the sharing of loads is compiled out. That starts the first load sooner.
template <bool IsA, bool Clustered>
class Producer {
 public:
  SPEEDTRAP_DEVICE Producer(const Params& p, Shared& shared)
      : p_(p), shared_(shared), loader_{IsA ? p.a_maps : p.b_maps, IsA ? p.a : p.b} {}

  // By the whole warp.
  SPEEDTRAP_DEVICE void run() {
    TileScheduler tiles(p_, cluster_);
    Loads loads = loads_of(tiles, tiles.first_job());
    // This never holds. It keeps ptxas from putting the work above behind the barrier.
    if ((loads.bytes | loads.first_step | loads.part.edge | int(loads.part.panels + blocks_)) < 0) return;
    if (!await_start(p_, Clustered) || !elect_one()) return;
    wait_for_earlier_kernels();
    Cursor at{kStages};
    // A job starts at the end of K where the last one stopped, which is still in L2.
    for (bool backwards = false;;) {
      int step = loads.first_step + (backwards ? p_.steps - 1 - tiles.first_step() * 2 : 0);
#pragma unroll 1
      for (int left = tiles.steps(); left; --left, step += backwards ? -1 : 1, at.advance())
        load(loads, step, shared_.stages[at.stage], shared_.pipeline.acquire(at, loads.bytes));
      backwards ^= !kFromPieces && tiles.whole() && !(p_.hints & kOneWayK);
      if (tiles.is_owner()) load_partials(tiles, shared_, at, IsA);
      tiles.advance();
      if (!tiles.more()) break;
      loads = loads_of(tiles, tiles.job());
    }
    if (IsA && Clustered) shared_.pipeline.finish(at);
  }

 private:
  using OwnTile = std::conditional_t<IsA, TileA, TileB>;
  static constexpr bool kHasHalves = kGated && !IsA;

  struct Loads {
    typename Loader<OwnTile>::Part part;
    int plane, first_step;
    int bytes;  // All that arrives in a stage, from this block's loads and from its sharers'.
  };

  SPEEDTRAP_DEVICE int sharers() const { return IsA ? cluster_.cols : cluster_.rows; }

  // The blocks to multicast to; none if it is only this one.
  SPEEDTRAP_DEVICE uint16_t mask_of_sharers() const {
    const int rows = cluster_.rows;
    if (sharers() == 1) return 0;
    if (!IsA) return ((1 << rows) - 1) << cluster_.my_col() * rows;
    const int first_row = rows == 1 ? 0xff : rows == 2 ? 0x55 : 0x11;
    return (first_row & ((1 << cluster_.size) - 1)) << cluster_.my_row();
  }

  SPEEDTRAP_DEVICE Loads loads_of(const TileScheduler& tiles, const Job& job) const {
    const int edge = IsA ? job.row : job.col;
    const int plane = job.item * loader_.shape.batched, step = job.split * p_.steps + tiles.first_step();
    if (kHasHalves) return {loader_.part_of(edge), plane, step, 2 * loader_.bytes(edge)};
    const auto part = loader_.part_of(edge, IsA ? cluster_.my_col() : cluster_.my_row(), sharers());
    return {part, plane, step, loader_.bytes(edge, sharers())};
  }

  SPEEDTRAP_DEVICE void load(const Loads& loads, int step, Stage& stage, Barrier& full) const {
    const Eviction eviction = eviction_for(p_.hints, IsA ? kEvictA : kEvictB);

    int plane = loads.plane;
    if constexpr (kFromPieces) {
      // Six products of pieces (0 is the largest), the smallest first: 2*0, 0*2, 1*1, 1*0, 0*1, 0*0.
      // A last split that overhangs reads beyond K, where all is zero.
      const int product = min(step / p_.piece_steps, 5);
      step -= product * p_.piece_steps;
      plane = 3 * plane + ((IsA ? 0x001102 : 0x010120) >> 4 * product & 3);
    }
    const int k = step * OwnTile::kDepth;
    if constexpr (IsA) {
      loader_.load(stage.a, loads.part, k, full, plane, blocks_, eviction);
    } else if constexpr (kHasHalves) {  // The tile's parts are the same columns of b's two halves.
#pragma unroll 1
      for (int half = cluster_.my_row(); half < 2; half += sharers())
        loader_.load(stage.b, {loads.part.edge, half * kOutCols, loads.part.panels}, k, full, half,
                     blocks_, eviction);
    } else {
      loader_.load(stage.b, loads.part, k, full, plane, blocks_, eviction);
    }
  }

  const Params& p_;
  Shared& shared_;
  const Loader<OwnTile> loader_;
  const ClusterShape cluster_ = Clustered ? p_.cluster : ClusterShape{};
  const uint16_t blocks_ = mask_of_sharers();
};

}  // namespace
}  // namespace speedtrap::cuda
