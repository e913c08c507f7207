#include "ops/grouped_matmul/routing/args.h"
#include "ops/row_group/kernel.h"

namespace speedtrap {

template <class Group>
SPEEDTRAP_PORTABLE void scatter_rows(Group& group, const RoutingArgs& p) {
  group.for_rows([&](int64_t i) {
    const auto token = group.hold(group.row(p.tokens, i));
    for (int64_t choice = i * p.choices; choice < (i + 1) * p.choices; ++choice) {
      const int place = p.places[choice];
      const float weight = p.weights ? p.weights[choice] : 1;
      group.each([&](auto at) { group.row(p.sorted, place).set(at, token[at] * weight); });
      if (!p.dots) continue;
      const auto other = group.hold(group.row(p.others, place));
      const float dot = group.sum([&](auto at) { return token[at] * other[at]; });
      if (group.is_first()) p.dots[choice] = dot;
    }
  });
}

}  // namespace speedtrap

SPEEDTRAP_ROW_GROUP_KERNEL(speedtrap::scatter_rows, speedtrap::RoutingArgs, 2)
