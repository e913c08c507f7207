// The plans that a problem can choose from.
#pragma once

#include <vector>

#include "ops/matmul/planner/hints.h"
#include "ops/matmul/planner/stream_k.h"
#include "ops/matmul/planner/tilings.h"

namespace speedtrap::planner {

using Plans = std::vector<Plan>;

constexpr int64_t kWorkspaceBytes = 64 << 20;

// With longer parts of K, fewer partial sums never make up for idle multiprocessors.
constexpr double kShortK = 1024;

// A further segment saves K / segments², and costs about as much as this much of K.
constexpr double kSegmentK = 128;

constexpr double kLongProduct = 6e10;  // In multiply-adds.

// Stages for a skinny kernel that takes a whole multiprocessor; the kernel trims it to fit.
constexpr int64_t kDeepRing = 16;

// Over the whole batch, and in whole clusters.
inline int64_t blocks_of(const Problem& p, const Tiling& t) {
  const int64_t rows = ceil_div(p.m, t.m * t.cluster_m);
  return rows * ceil_div(p.columns(), t.n * t.cluster_n) * t.cluster() * p.batch;
}

inline int64_t most_splits(const Problem& p) {
  return std::min(p.k / 128, kWorkspaceBytes / 8 / p.m / p.n / p.batch);
}

// Each of the next five takes the problem as the tiling sees it.

// Leaves out the clusters that cannot pay, of a build that may run in any.
inline bool is_likely(const Problem& p, const Tiling& t, const Card& card) {
  const int64_t rows = ceil_div(p.m, t.m), cols = ceil_div(p.n, t.n);
  if (t.cluster_m > rows || t.cluster_n > cols) return false;
  const bool straddles = p.straddling_a || p.straddling_b;
  const int64_t waves = ceil_div(rows * cols * p.batch, card.multiprocessors);
  if (t.cluster() > 2 && waves > 2 && !straddles) return false;
  // A long product is limited by power, of which it saves most by sharing its longer operand.
  const bool is_long = double(p.m) * p.n * p.k * p.batch > kLongProduct && std::min(p.m, p.n) > 1024;
  if (!is_long || !card.places(2)) return true;
  return t.n == t.built_n() && (t.n >= t.m ? t.cluster_m : t.cluster_n) > 1;
}

inline void add_whole_k(Plans& plans, const Problem& p, const Tiling& t, const Card& card) {
  // Short tiles load the most for each product, so with many rows they serve one wave only.
  const int64_t blocks = ceil_div(p.m, t.m) * ceil_div(p.n, t.n) * p.batch;
  const bool one_wave = t.n < 256 && blocks <= card.multiprocessors;
  if (t.m > 64 || p.m <= 64 || one_wave || p.dtype == kFp32)
    plans.push_back({t, 1, 0, 0, hints_for(p, t, 1, card) | (p.invariant ? kOneWayK : 0)});
}

// Splits that nearly fill the card once, twice or more, or half of it if the parts are short.
inline void add_split_k(Plans& plans, const Problem& p, const Tiling& t, const Card& card) {
  const double blocks = blocks_of(p, t), places = card.places(t.cluster());
  using Fills = std::vector<double>;
  int64_t last = 1;
  for (const double fill : t.schedule == kSimt ? Fills{2, 4} : Fills{0.5, 0.97, 1, 2}) {
    if (fill <= 0.5 && p.k * blocks > kShortK * fill * places) continue;
    const int64_t splits = std::min(most_splits(p), int64_t(fill * places / blocks));
    if (splits <= last) continue;
    plans.push_back({t, splits, 0, 0, hints_for(p, t, splits, card)});
    last = splits;
  }
}

// The most segments that fit in the last wave and leave each a few steps, and one fewer.
inline void add_stream_k(Plans& plans, const Problem& p, const Tiling& t, const Card& card) {
  const int64_t places = card.places(t.cluster());
  const int64_t fitting = stream_k::most_segments(blocks_of(p, t) % places, places);
  const int64_t most = std::min(fitting, nearest(std::sqrt(p.k / kSegmentK)));
  for (const int64_t segments : {most - 1, most})
    if (segments > 1) plans.push_back({t, segments, 0, 0, hints_for(p, t, 1, card)});
}

inline void add_skinny(Plans& plans, const Problem& p, const Tiling& t, const Card& card) {
  const int64_t blocks = ceil_div(p.m, t.m) * ceil_div(p.n, t.n) * p.batch;
  const bool too_tall = t.m > 16 && 2 * p.m <= t.m;
  if (too_tall || p.batch > 65535 || (p.m > 2 * t.m && blocks > card.multiprocessors)) return;
  for (const int64_t splits : {1, 2, 3, 4, 6, 8}) {
    const int64_t room = (p.m <= 32 ? 2 : 1) * card.multiprocessors;
    const bool fits = blocks * splits <= room && card.places(splits) && !p.invariant;
    if (splits > 1 && !(fits && p.k >= 128 * splits)) continue;
    const int64_t hints = hints_for(p, t, splits, card) & kEvictB;
    plans.push_back({t, splits, 0, 0, hints});
    const bool alone = blocks * splits <= card.places(splits);
    if (alone && p.k >= 1024 * splits) plans.push_back({t, splits, 0, kDeepRing, hints});
  }
}

// Each plan, and the same with one straddling operand or both realigned first.
inline Plans with_copies(const Plans& in_place, const Problem& p) {
  // A copy can pay only for an operand that many tiles read.
  const int64_t useful = (p.straddling_a && p.n >= 768 ? kCopyA : 0) |
                         (p.straddling_b && p.m >= 768 ? kCopyB : 0);
  Plans plans;
  for (const Plan& plan : in_place)
    for (const int64_t copies : {int64_t{0}, kCopyA, kCopyB, kCopyA | kCopyB})
      if (!(copies & ~useful)) plans.emplace_back(plan).hints |= copies;
  return plans;
}

inline Plans plans(const Problem& p, const Card& card, bool every_tiling = false) {
  Plans in_place;
  const auto offer = [&](const Tilings& listed, auto add, bool any_cluster) {
    for (const Tiling& t : listed)
      if (card.places(t.cluster()) > 0 && (!any_cluster || is_likely(t.view(p), t, card)) &&
          (every_tiling || tilings::is_offered(p, t)))
        add(in_place, t.view(p), t, card);
  };
  offer(tilings::whole_k(p), add_whole_k, tilings::has_any_cluster(p));
  offer(tilings::split_k(p), add_split_k, false);
  offer(tilings::stream_k(p), add_stream_k, tilings::is_plain(p));
  offer(tilings::skinny(p), add_skinny, false);
  return with_copies(in_place, p);
}

// Whether a stored plan suits the problem, even if it would not be offered for it.
inline bool can_run(Problem p, const Plan& plan) {
  const Tiling& t = plan.tiling;
  if (plan.splits < 1) return false;
  if (p.invariant && (t.schedule == kSkinny ? plan.splits > 1 : !(plan.hints & kOneWayK)))
    return false;
  if (t.schedule == kSkinny) return contains(tilings::skinny(p), t) && plan.splits <= 8;
  if (t.stream_k)
    return contains(tilings::stream_k(p), t) && plan.splits <= stream_k::kMostSegments;
  if (plan.splits > 1) return contains(tilings::split_k(p), t) && plan.splits <= most_splits(p);
  p.m = 1;
  if (p.dtype == kTf32) return contains(tilings::whole_k(p), t);
  for (const Name order : {kRow, kCol}) {
    p.b_order = order;
    if (contains(tilings::whole_k(p), t)) return true;
  }
  return false;
}

}  // namespace speedtrap::planner
