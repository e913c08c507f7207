// Corrects the estimates of cost.h by what its formulas miss, as learned from measured plans.
//
// A few small networks see how a plan divides a problem and what limits it, with every input
// bounded. Their mean cannot move an estimate by more than a fixed factor.
// benchmarks/gemm/fit.py trains them.
#pragma once

#include <vector>

#include "ops/matmul/planner/cost.h"

namespace speedtrap::planner::correction {

// The networks are one array of numbers. It starts with the most that the logarithm of an estimate
// can move, the number of networks, the number of layers, the number of inputs and each layer's
// width. Then comes each unit of each layer of each network: its weights, and its bias.
inline constexpr double kTrained[] = {
#include "ops/matmul/planner/fitted_networks.inc"
};

// From -1 to 1, on a logarithmic scale.
inline double scaled(double x, double low, double high) {
  return 2 * std::log2(std::clamp(x, low, high) / low) / std::log2(high / low) - 1;
}

// A new one goes at the end: networks that were trained without it then ignore it.
inline std::vector<double> features(const Work& w, const Estimate& estimate) {
  const Problem& p = w.problem;
  const Plan& plan = w.plan;
  const Tiling& t = plan.tiling;
  int64_t gpc_rows = plan.hints & kGpcByColumn ? w.rows : 0;
  if (plan.hints & kGpcByRow) gpc_rows = std::max<int64_t>(plan.hints / kGpcRows % 16, 1);
  const int64_t line_a = p.a_order == kRow ? p.k : p.m, line_b = p.b_order == kCol ? p.k : w.n;

  std::vector<double> x;
  const auto add = [&](auto... values) { x.insert(x.end(), {double(values)...}); };
  for (const double part : estimate.parts) add(2 * part / estimate.total - 1);
  add(scaled(estimate.total, 2, 500));
  add(2.0 / w.waves - 1, 2.0 * w.jobs / (w.waves * w.places) - 1, scaled(w.steps, 1, 128));
  add(scaled(w.rows, 1, 64), scaled(w.cols, 1, 64));
  add(w.rows == 1, w.cols == 1, w.waves > 1 && w.jobs % w.places <= w.places / 4);
  add(2.0 * p.m / (w.rows * t.m * t.cluster_m) - 1, 2.0 * w.n / (w.cols * t.n * t.cluster_n) - 1);
  for (const int64_t size : {p.m * p.k, w.n * p.k, p.m * w.n}) add(scaled(size, 1 << 18, 1 << 27));
  for (const int64_t line : {line_a, line_b, w.n, p.m}) add(scaled(line & -line, 8, 1024));
  add(w.straddling_a, w.straddling_b, w.copied_a, w.copied_b);
  add(p.b_order == kRow && w.loaded_n != t.n, p.a_order == kCol, p.b_order == kRow);
  add(t.schedule == kSkinny, t.schedule == kDeferred, t.schedule == kPingpong);
  add(scaled(t.m, 16, 256), scaled(t.n, 64, 256), t.m == 64, t.m == 192, t.n % 64 > 0);
  add(std::log2(t.cluster_m), std::log2(t.cluster_n), t.cluster() > 1, t.cluster() > 2, t.swapped);
  add(plan.splits > 1, scaled(plan.splits, 1, 32), plan.stages > 0);
  t.stream_k ? add(1, 2.0 / w.tiles_each - 1, 2 / w.shares - 1, w.waves > 1) : add(0, 0, 0, 0);
  add((plan.hints & kEvictA) > 0, (plan.hints & kEvictB) > 0);
  add(gpc_rows > 0, gpc_rows == 1, scaled(gpc_rows, 1, 16));
  add(t.n % 16 > 0, scaled(t.n, 32, 64), scaled(w.jobs, 1, 128), scaled(w.all_steps, 1, 16));
  // The straddling lines that a block loads for a step, and the blocks that only fill up a cluster.
  const double lines_a = std::min(t.m, p.m), lines_b = std::min(w.loaded_n, w.n);
  add(w.straddling_a * lines_a / t.cluster_n / 128, w.straddling_b * lines_b / t.cluster_m / 128);
  add(scaled(double(w.rows * t.cluster_m) / ceil_div(p.m, t.m), 1, 1.5),
      scaled(double(w.cols * t.cluster_n) / ceil_div(w.n, t.n), 1, 1.5));
  return x;
}

// In four sums, since each addition waits for the last one of its own.
inline double dot(const std::vector<double>& x, const double* y) {
  double a = 0, b = 0, c = 0, d = 0;
  size_t i = 0;
  for (; i + 4 <= x.size(); i += 4)
    a += x[i] * y[i], b += x[i + 1] * y[i + 1], c += x[i + 2] * y[i + 2], d += x[i + 3] * y[i + 3];
  for (; i < x.size(); ++i) a += x[i] * y[i];
  return (a + b) + (c + d);
}

// What to multiply an estimate by.
inline double factor(std::vector<double> features, const double* networks = kTrained) {
  const double reach = networks[0];
  const int count = networks[1], layers = networks[2];
  const double* const widths = networks + 3;
  const double* weight = widths + layers + 1;
  features.resize(widths[0]);
  double sum = 0;
  for (int network = 0; network < count; ++network) {
    std::vector<double> x = features;
    for (int layer = 1; layer <= layers; ++layer) {
      std::vector<double> units(widths[layer]);
      for (double& unit : units) {
        unit = std::tanh(dot(x, weight) + weight[x.size()]);
        weight += x.size() + 1;
      }
      x.swap(units);
    }
    sum += x[0];
  }
  return std::exp(reach * (sum / count));
}

}  // namespace speedtrap::planner::correction
