// Any of the norms, with its residual added on the way in.
#include "ops/norms/moments.h"

namespace speedtrap {

template <class Group>
SPEEDTRAP_PORTABLE void normalise(Group& group, const NormArgs& p) {
  group.for_rows([&](int64_t i) {
    auto x = group.hold(group.row(p.x, i));
    const auto residual = group.hold(group.row(p.residual, i));
    const auto weight = group.hold(group.row(p.weight, 0));
    const auto bias = group.hold(group.row(p.bias, 0));
    if (p.residual.data)
      x = group.hold_result(group.row(p.sum, i), [&](auto at) { return x[at] + residual[at]; });
    const Moments m = moments_of(group, x, p.grid.cols, p.centred, p.eps);
    group.each([&](auto at) {
      group.row(p.out, i).set(at, (x[at] - m.mean) * m.scale * (weight[at] + p.offset) + bias[at]);
    });
  });
}

}  // namespace speedtrap

SPEEDTRAP_ROW_GROUP_KERNEL(speedtrap::normalise, speedtrap::NormArgs, 2)
