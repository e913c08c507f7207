// A norm's gradients. With n the normalised row, and g the upstream gradient times the weight:
//
//   grad_x = (g - n * mean(g * n)) * scale, and if centred, less mean(g) * scale
//
// The moments are computed again, which reads nothing more from memory.
#pragma once

#include "ops/norms/moments.h"

namespace speedtrap {

template <bool Centred, class Group>
SPEEDTRAP_PORTABLE void norm_gradients(Group& group, const NormBackwardArgs& p) {
  const float cols = p.grid.cols;
  const auto weight = group.hold(group.row(p.weight, 0));
  auto of_weight = group.column_sums(p.weight_sums + group.index * p.grid.cols);
  // With no bias this is never added to, and costs no registers.
  auto of_bias = Centred ? group.column_sums(p.bias_sums + group.index * p.grid.cols) : of_weight;
  group.for_rows([&](int64_t i) {
    const auto x = group.hold(group.row(p.x, i));
    const auto grad = group.hold(group.row(p.grad, i));
    const auto grad_sum = group.hold(group.row(p.grad_sum, i));
    const Moments m = moments_of(group, x, cols, Centred, p.eps);
    const auto n = [&](auto at) { return (x[at] - m.mean) * m.scale; };
    const auto g = [&](auto at) { return grad[at] * (weight[at] + p.offset); };
    const float along = group.sum([&](auto at) { return g(at) * n(at); }) / cols;
    const float level = Centred ? group.sum(g) / cols : 0.0f;
    group.each([&](auto at) {
      of_weight.add(at, grad[at] * n(at));
      if (Centred) of_bias.add(at, grad[at]);
      group.row(p.grad_x, i).set(at, (g(at) - level - n(at) * along) * m.scale + grad_sum[at]);
    });
  });
  of_weight.finish();
  if (Centred) of_bias.finish();
}

}  // namespace speedtrap
