// Estimates how long a plan takes, from what it must move and multiply.
//
// Four things can limit a run of steps: the tensor cores, how fast one multiprocessor is fed, L2
// and memory. The estimate is a soft maximum of the four, plus what cannot overlap with them.
#pragma once

#include <algorithm>
#include <cmath>
#include <initializer_list>

#include "ops/matmul/planner/constants.h"
#include "ops/matmul/planner/work.h"

namespace speedtrap::planner {

// In microseconds, for calls in a row on operands that are not in L2.
struct Estimate {
  double total;
  // The four limits, then the time around the product and the time to prepare its operands.
  double parts[6];
};

namespace cost {

constexpr int64_t kRingBytes = 210 << 10;

inline double soft_max(double softness, std::initializer_list<double> limits) {
  double sum = 0;
  for (const double limit : limits) sum += std::pow(limit, softness);
  return std::pow(sum, 1 / softness);
}

inline double simt(const Problem& p, const Plan& plan, const Card& card) {
  const int64_t tile_m = p.m <= 32 ? 16 : 64;
  const int64_t blocks = ceil_div(p.m, tile_m) * ceil_div(p.n, 64) * p.batch * plan.splits;
  const double each = ceil_div(blocks, card.multiprocessors) * (0.4 + tile_m / 128.0);
  return 2.5 + ceil_div(p.k, 32 * plan.splits) * std::max(0.9, each) + 2.5 * (plan.splits > 1);
}

inline double multiplying(const Card& card, const Work& w, const Constants& c) {
  const Problem& p = w.problem;
  const Tiling& t = w.plan.tiling;
  // A skinny kernel swaps its operands.
  const double height = w.skinny ? t.n : t.m, width = w.skinny ? t.m : t.n;
  const double cycles = height * std::max(width + c.narrow_columns, (64 + width) / 2) / 32;
  const double load =
      double(p.m) * w.n * p.batch * w.all_steps / (card.multiprocessors * w.run * t.m * t.n);
  double step = cycles * (c.cycle_ns + c.cycle_at_load_ns * load);
  if (w.skinny) step += c.skinny_step_ns / std::min<int64_t>(w.waves, 2);
  return w.run * step / 1e3;
}

// The limits of one multiprocessor's loads, and of their latency.
inline double feeding(const Work& w, const Constants& c) {
  const Tiling& t = w.plan.tiling;
  const double cost_a = w.straddling_a ? c.straddling : 1;
  const double cost_b = w.straddling_b ? c.straddling : 1;
  const double lines_a = std::min(t.m, w.problem.m), lines_b = std::min(w.loaded_n, w.n);
  const double issued = lines_a / t.cluster_n * cost_a + lines_b / t.cluster_m * cost_b;
  const bool shallow = w.skinny && !w.plan.stages && w.waves == 1;
  const int64_t ring = shallow ? kRingBytes / 2 : kRingBytes;
  const int64_t stages = std::min<int64_t>(ring / (128 * (t.m + w.loaded_n)), w.skinny ? 16 : 12);
  const double loads = c.line_issued_ns * issued + c.line_received_ns * (lines_a + lines_b);
  const double latency = c.step_ns + c.latency_ns / std::max<int64_t>(stages - 1, 1);
  return soft_max(c.feed_softness, {w.run * loads, w.run * latency}) / 1e3;
}

inline double through_l2(const Work& w, const Constants& c) {
  const Problem& p = w.problem;
  const double cost_a = w.straddling_a ? c.l2_straddling : 1;
  const double cost_b = w.straddling_b ? c.l2_straddling : 1;
  const double of_a = double(p.m) * w.cols * cost_a;
  const double of_b = double(w.n) * w.loaded_n / w.plan.tiling.n * w.rows * cost_b;
  const double lines = (w.plan.hints & kGpcByRow) && w.splits == 1
                           ? of_a * c.l2_merged + of_b
                           : of_a * c.l2_by_column_a + of_b * c.l2_by_column_b;
  return lines * w.all_steps * p.batch * c.l2_line_ns / 1e3;
}

inline double streaming(const Card& card, const Work& w, const Constants& c) {
  const Problem& p = w.problem;
  const double lines =
      p.m * (1 + c.shared_stream * (w.cols > 1)) + w.n * (1 + c.shared_stream * (w.rows > 1));
  const double size = p.dtype == kFp32 ? 6 : item_size(p.dtype);
  const double bytes = lines * p.k * size + double(p.m) * p.n * item_size(p.out);
  return c.memory * p.batch * bytes / card.bandwidth;
}

// Stream-K: a tile's owner reads all partial sums, and runs more of K until they arrive.
inline double fixup(const Work& w, const Constants& c) {
  const double tile = w.plan.tiling.m * w.plan.tiling.n / 1e3, others = w.plan.splits - 1;
  const double late = others * c.fixup_write_ns * tile + (w.shares - 1) * c.fixup_latency;
  return late / w.shares + c.fixup_read_ns * tile * (others + 1) / 2;
}

// Launching, and the writing of results that no multiplying hides.
inline double around(const Work& w, const Constants& c) {
  const Problem& p = w.problem;
  const Tiling& t = w.plan.tiling;
  if (w.skinny) {
    const double stores = c.skinny_store_ns * std::min(p.m, t.m) * t.n * ceil_div(w.waves, 2) / 1e3;
    const double adding = c.skinny_split + c.skinny_split_each * w.splits;
    return c.skinny_launch + stores + adding * (w.splits > 1);
  }
  const bool wide = w.splits > 1 || p.out == kFp32;
  const bool hidden = t.schedule == kDeferred || t.schedule == kPingpong;
  double exposed = wide ? 2 * w.waves : hidden ? 1 : w.waves;
  if (w.splits == 1) {  // Only alternating consumers hide an epilogue that takes real work.
    // Unaligned rows take about forty steps to write, which a deferred schedule runs under them.
    const double behind = t.schedule == kDeferred ? std::max(0.0, 1 - w.steps / 40.0) : 0.4;
    const double extras = (p.fusion == kLinear) * (1 + (p.aux == kKept)) + 5 * behind * !p.aligned_c;
    exposed += extras * (t.schedule == kPingpong ? 1 : w.waves);
  }
  double time = c.launch + c.cluster_launch * (t.cluster() > 1) + c.wave * w.waves;
  time += c.store_ns * t.m * t.n * exposed / 1e3 + (t.stream_k ? fixup(w, c) : 0);
  return time + (c.reduce + c.partial_ns * p.m * w.n * p.batch * w.splits / 1e3) * (w.splits > 1);
}

inline double preparing(const Card& card, const Work& w, const Constants& c) {
  const Problem& p = w.problem;
  if (p.dtype == kFp32)  // Splitting the operands, and the launches around it.
    return 7 + c.memory * p.batch * (p.m + w.n) * p.k * 10 / card.bandwidth;
  const double lines = p.m * w.copied_a + w.n * w.copied_b;
  const double size = lines * p.k * p.batch * item_size(p.dtype);
  return size ? c.copy_launch + c.copy * size / card.bandwidth : 0;
}

}  // namespace cost

inline Estimate estimate(const Problem& p, const Plan& plan, const Card& card,
                         const Constants& c = kFitted) {
  if (plan.tiling.schedule == kSimt) return {cost::simt(p, plan, card), {}};
  const Work w(p, plan, card);
  const double multiplying = cost::multiplying(card, w, c), feeding = cost::feeding(w, c);
  const double l2 = cost::through_l2(w, c), memory = cost::streaming(card, w, c);
  double time = cost::soft_max(c.softness, {multiplying, feeding, l2, memory});
  if (plan.stages) time *= c.deep_ring;
  if (w.skinny && w.waves > 1)
    time *= 1 + c.skinny_sharing * (1 - double(w.jobs) / (w.waves * w.places));
  const double around = cost::around(w, c), preparing = cost::preparing(card, w, c);
  return {time + (around + preparing), {multiplying, feeding, l2, memory, around, preparing}};
}

}  // namespace speedtrap::planner
