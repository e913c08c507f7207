#include "speedtrap/add.h"

#include "cpp/launch.h"
#include "ops/add/args.h"

SPEEDTRAP_KERNELS(add, AddArgs)

void speedtrap::v1::add(const Tensor& a, const Tensor& b, const Tensor& out,
                        const Options& options) {
  const AddArgs args = api::binary_args(a, b, out, options);
  if (args.count) launch_add(a.device, args);
}
