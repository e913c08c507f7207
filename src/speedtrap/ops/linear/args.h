// The arguments of a native linear kernel.
#pragma once

#include "ops/matmul/args.h"

namespace speedtrap {

enum ActivationCode : int32_t { kNoActivation = 0, kRelu = 1, kGelu = 2, kGeluTanh = 3, kSilu = 4 };

// c = activation(a @ b + bias), where a is x and b is the transposed weight. The batch is 1.
struct LinearArgs {
  MatmulArgs product;
  const void* bias;    // n adjacent elements, or null.
  int32_t activation;  // An ActivationCode.
};

}  // namespace speedtrap
