// The shape rule of scaled_matmul (see library/shapes.py). Its kernels take a GemmArgs.
#pragma once

namespace speedtrap {

inline constexpr char kScaledMatmulShapes[] =
    "fp8 a[m, k], fp8 b[k, n], fp32 scale_a[*], fp32 scale_b[*] -> out[m, n]";

}  // namespace speedtrap
