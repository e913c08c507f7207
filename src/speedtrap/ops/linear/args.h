// The arguments of a native linear kernel.
#pragma once

#include "ops/matmul/cuda/gemm_args.h"

namespace speedtrap {

// c = activation(a @ b + bias), where a is x and b is the transposed weight. The batch is 1.
struct LinearArgs {
  MatmulArgs product;
  const void* bias;    // n adjacent elements, or null.
  int32_t activation;  // An Activation.
};

}  // namespace speedtrap
