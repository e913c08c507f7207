// The gate of SwiGLU or GeGLU, and its gradient. Either activation is z * logistic(u(z)), since
// (1 + tanh u) / 2 is the logistic function of 2u.
#include "ops/row_group/kernel.h"
#include "ops/swiglu/gate_args.h"

namespace speedtrap {

template <class Group>
SPEEDTRAP_PORTABLE void gate(Group& group, const GateArgs& p) {
  using Floats = typename Group::Floats;
  constexpr float kLinear = 1.59576912f, kCubic = 0.0713548163f;
  const int64_t cols = p.grid.cols;
  group.for_rows([&](int64_t i) {
    group.each([&](auto at) {
      const Floats z = group.row(p.both, i)[at], up = group.row(p.both, i, cols)[at];
      const Floats grad = group.row(p.grad, i)[at];
      const Floats open = group.logistic(p.is_gelu ? z * (kLinear + kCubic * z * z) : z);
      if (!p.grad.data) return group.row(p.result, i).set(at, z * open * up);
      const Floats z_times_slope = p.is_gelu ? z * (kLinear + 3 * kCubic * z * z) : z;
      group.row(p.result, i).set(at, grad * up * (open + open * (1.0f - open) * z_times_slope));
      group.row(p.result, i, cols).set(at, grad * z * open);
    });
  });
}

}  // namespace speedtrap

SPEEDTRAP_ROW_GROUP_KERNEL(speedtrap::gate, speedtrap::GateArgs, 2)
