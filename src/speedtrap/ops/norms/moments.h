// A row's mean and inverse standard deviation. The variance is summed from differences, in a second
// pass, so that a large common offset costs no accuracy.
#pragma once

#include "ops/norms/args.h"
#include "ops/row_group/kernel.h"

namespace speedtrap {

struct Moments {
  float mean, scale;
};

template <class Group, class Row>
SPEEDTRAP_PORTABLE Moments moments_of(Group& group, const Row& x, float cols, bool centred,
                                      float eps) {
  const float mean = centred ? group.sum([&](auto at) { return x[at]; }) / cols : 0.0f;
  const float squares = group.sum([&](auto at) {
    const auto difference = x[at] - mean;
    return difference * difference;
  });
  return {mean, 1 / sqrtf(squares / cols + eps)};
}

}  // namespace speedtrap
