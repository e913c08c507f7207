// How a plan divides a problem, as the kernel sees it. A step is one stage of one block.
#pragma once

#include "ops/matmul/planner/stream_k.h"

namespace speedtrap::planner {

struct Work {
  Problem problem;
  Plan plan;
  bool skinny;
  int64_t n, loaded_n;  // The columns of b, and those that a tile loads.
  int64_t rows, cols;   // Of clusters.
  int64_t splits, all_steps, steps, jobs, places, waves;
  double run;              // The steps that follow each other on one multiprocessor.
  int64_t tiles_each = 1;  // See stream_k::tiles_each.
  double shares = 1;       // With Stream-K, how many times its owner's segment a tile's K is.
  bool copied_a, copied_b, straddling_a, straddling_b;

  Work(const Problem& whole, const Plan& plan, const Card& card)
      : problem(plan.tiling.view(whole)), plan(plan) {
    const Problem& p = problem;
    const Tiling& t = plan.tiling;
    skinny = t.schedule == kSkinny;
    n = p.columns();
    rows = ceil_div(p.m, t.m * t.cluster_m);
    cols = ceil_div(n, t.n * t.cluster_n);
    all_steps = ceil_div(p.k, p.dtype == kFp32 ? 64 : 128 / item_size(p.dtype)) * (p.dtype == kFp32 ? 6 : 1);
    splits = t.stream_k ? 1 : plan.splits;
    steps = ceil_div(all_steps, splits);
    jobs = rows * cols * p.batch * splits * t.cluster();
    places = card.places(skinny ? plan.splits : t.cluster());
    waves = ceil_div(jobs, places);
    run = double(waves) * steps;
    if (t.stream_k && jobs % places) {
      tiles_each = stream_k::tiles_each(jobs % places, places, plan.splits);
      shares = plan.splits - 1 + 1.0 / tiles_each;
      run -= steps * (1 - 1 / shares);
    }
    loaded_n = p.b_order == kRow ? ceil_div(t.n, 64) * 64 : t.built_n();
    copied_a = plan.hints & (t.swapped ? kCopyB : kCopyA);
    copied_b = plan.hints & (t.swapped ? kCopyA : kCopyB);
    // Panels of a row-major b start between cache lines if the tiles before them end there.
    const bool shifted = p.b_order == kRow && loaded_n != t.n && n > t.n;
    straddling_a = p.straddling_a && !copied_a;
    straddling_b = shifted || (p.straddling_b && !copied_b);
  }
};

}  // namespace speedtrap::planner
