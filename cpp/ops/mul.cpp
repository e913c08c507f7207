#include "speedtrap/mul.h"

#include "cpp/launch.h"
#include "ops/mul/args.h"

SPEEDTRAP_KERNELS(mul, MulArgs)

void speedtrap::v1::mul(const Tensor& a, const Tensor& b, const Tensor& out,
                        const Options& options) {
  const MulArgs args = api::binary_args(a, b, out, options);
  if (args.count) launch_mul(a.device, args);
}
