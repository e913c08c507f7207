// Each row's loss, and if asked its gradient, for which the row is read again from the cache.
#include "ops/cross_entropy/args.h"
#include "ops/row_group/kernel.h"

namespace speedtrap {

template <class Group>
SPEEDTRAP_PORTABLE void cross_entropy_rows(Group& group, const CrossEntropyArgs& p) {
  group.for_rows([&](int64_t i) {
    const int64_t label = p.labels[i];
    const auto logits = group.row(p.logits, i), grad = group.row(p.grad, i);
    if (label == p.ignore_index || label < 0 || label >= p.grid.cols) {
      if (label != p.ignore_index && group.is_first())
        SPEEDTRAP_FAIL_ON_DEVICE("speedtrap.cross_entropy: a label is out of range");
      if (group.is_first()) p.losses[i] = 0;
      if (grad.data) group.each([&](auto at) { grad.set(at, typename Group::Floats{}); });
      return;
    }
    const float chosen = float(logits.data[label]);
    const auto row = group.exp_sum(logits);
    if (group.is_first()) p.losses[i] = (row.most - chosen) + logf(row.sum);
    if (!grad.data) return;
    const float scale = p.scales[i], per_sum = 1 / row.sum;
    group.each([&](auto at) {
      grad.set(at, (group.exp(logits[at] - row.most) * per_sum - group.one_hot(at, label)) * scale);
    });
  });
}

}  // namespace speedtrap

SPEEDTRAP_ROW_GROUP_KERNEL(speedtrap::cross_entropy_rows, speedtrap::CrossEntropyArgs, 8)
