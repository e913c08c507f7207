// The shape rule of linear (see library/shapes.py), and the arguments of its native kernels.
#pragma once

#include "ops/matmul/cuda/gemm_args.h"

namespace speedtrap {

inline constexpr char kLinearShapes[] = "x[..., k], weight[n, k], bias[n] -> out[..., n]";

// c = activation(a @ b + bias), where a is x and b is the transposed weight. The batch is 1.
struct LinearArgs {
  MatmulArgs product;
  const void* bias;    // n adjacent elements, or null.
  int32_t activation;  // An Activation.
};

}  // namespace speedtrap
