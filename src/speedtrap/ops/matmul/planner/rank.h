// Orders plans by their estimates.
#pragma once

#include "ops/matmul/planner/candidates.h"
#include "ops/matmul/planner/correction.h"

namespace speedtrap::planner {

// A plan has a chance if its first estimate is within this factor and these microseconds of the
// least, and is among this many of the least.
constexpr double kNear = 1.3, kSlack = 1.5;
constexpr size_t kMostCorrected = 96;

struct Ranked {
  double microseconds;
  Plan plan;

  bool operator<(const Ranked& other) const {
    return microseconds != other.microseconds ? microseconds < other.microseconds
                                              : plan < other.plan;
  }
};

// The plans worth a thought, the cheapest first.
inline std::vector<Ranked> rank(const Problem& p, const Card& card, const Plans& offered,
                                const Constants& constants = kFitted,
                                const double* networks = correction::kTrained) {
  std::vector<Estimate> estimates;
  std::vector<double> totals;
  for (const Plan& plan : offered)
    totals.push_back(estimates.emplace_back(estimate(p, plan, card, constants)).total);
  if (totals.empty()) return {};
  std::sort(totals.begin(), totals.end());
  const double most = std::min(kNear * totals[0] + kSlack, totals[std::min(totals.size(), kMostCorrected) - 1]);
  const bool corrected = p.dtype == kBf16 || p.dtype == kFp16;  // The networks have seen no other.
  std::vector<Ranked> ranked;
  for (size_t i = 0; i < offered.size(); ++i) {
    double time = estimates[i].total;
    if (corrected) {
      if (time > most) continue;
      const Work work(p, offered[i], card);
      time *= correction::factor(correction::features(work, estimates[i]), networks);
    }
    ranked.push_back({time, offered[i]});
  }
  std::sort(ranked.begin(), ranked.end());
  return ranked;
}

}  // namespace speedtrap::planner
