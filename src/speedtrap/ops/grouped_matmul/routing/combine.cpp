#include "ops/grouped_matmul/routing/args.h"
#include "ops/row_group/kernel.h"

namespace speedtrap {

template <class Group>
SPEEDTRAP_PORTABLE void combine_rows(Group& group, const RoutingArgs& p) {
  group.for_rows([&](int64_t i) {
    group.each([&](auto at) {
      typename Group::Floats sum{};
      for (int j = 0; j < p.choices; ++j) {
        const int64_t choice = i * p.choices + j;
        sum = sum + group.row(p.sorted, p.places[choice])[at] * (p.weights ? p.weights[choice] : 1);
      }
      group.row(p.tokens, i).set(at, sum);
    });
  });
}

}  // namespace speedtrap

SPEEDTRAP_ROW_GROUP_KERNEL(speedtrap::combine_rows, speedtrap::RoutingArgs, 1)
