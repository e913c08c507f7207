// What rows.cpp passes to rows.cu.
#pragma once

namespace speedtrap::cuda {

struct RmsNormSettings {
  const void* weight;
  float per_column, eps;
};

}  // namespace speedtrap::cuda
