#include "ops/row_group/kernel.h"
#include "ops/softmax/backward_args.h"

namespace speedtrap {

template <class Group>
SPEEDTRAP_PORTABLE void softmax_gradient(Group& group, const SoftmaxBackwardArgs& p) {
  group.for_rows([&](int64_t i) {
    const auto grad = group.hold(group.row(p.grad, i));
    const auto output = group.hold(group.row(p.output, i));
    const float mean = group.sum([&](auto at) { return grad[at] * output[at]; });
    group.each([&](auto at) { group.row(p.grad_x, i).set(at, output[at] * (grad[at] - mean)); });
  });
}

}  // namespace speedtrap

SPEEDTRAP_ROW_GROUP_KERNEL(speedtrap::softmax_gradient, speedtrap::SoftmaxBackwardArgs, 4)
