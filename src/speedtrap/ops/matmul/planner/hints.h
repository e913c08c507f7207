// What a plan tells its kernel about caching and placement: see Hint in gemm_args.h.
#pragma once

#include <algorithm>
#include <cmath>

#include "ops/matmul/planner/problem.h"

namespace speedtrap::planner {

constexpr double kGpcSize = 16;  // About how many SMs a GPC has: see placement.h.

// To the nearest whole number, and a half to the even one.
inline int64_t nearest(double x) { return std::llrint(x); }

// A GPC loads the fewest lines for a patch of the result that is square.
inline int64_t square_patches(const Tiling& t, int64_t rows, int64_t cols) {
  const int64_t height = cols > 3 ? nearest(std::max(std::sqrt(kGpcSize * t.n / t.m), 1.0)) : 1;
  if (height >= rows) return kGpcByColumn;
  return kGpcByRow | kGpcRows * ceil_div(rows, nearest(double(rows) / height));
}

// `p` is the problem as the tiling sees it.
inline int64_t hints_for(const Problem& p, const Tiling& t, int64_t splits, const Card& card) {
  const int64_t height = t.m * t.cluster_m, width = t.n * t.cluster_n;
  const int64_t rows = ceil_div(p.m, height), cols = ceil_div(p.n, width);
  if (splits > 1 && t.schedule != kSkinny && rows * cols <= 4)
    return kEvictA | kEvictB;  // Leaves L2 to the partial sums.
  if (rows == 1) return kEvictB;
  if (cols == 1 && t.swapped) return kEvictA;
  if (double(p.m) * p.n * p.k < 1 << 28 || t.cluster() > 2) return 0;
  if (t.cluster() == 1 && rows * cols * splits * p.batch <= card.multiprocessors)
    return square_patches(t, rows, cols);
  // The loads that a GPC merges should be those that no multicast shares already. But with
  // few rows, a GPC holds whole columns, and so merges the loads of both operands.
  const bool mostly_a = height >= width && t.cluster_n == 1;
  const int64_t enough = t.cluster_m > 1 ? 5 : 12;
  return mostly_a && rows >= enough ? kGpcByRow : kGpcByColumn;
}

}  // namespace speedtrap::planner
