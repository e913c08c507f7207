#include "speedtrap/softmax.h"

#include "cpp/launch.h"
#include "ops/softmax/args.h"

SPEEDTRAP_KERNELS(softmax, SoftmaxArgs)

void speedtrap::v1::softmax(const Tensor& x, const Tensor& out, const Options& options) {
  api::check_call(kSoftmaxShapes, {&x, &out}, api::InPlace::allowed);
  const SoftmaxArgs args = api::row_args(x, out, options);
  if (x.elements()) launch_softmax(x, args);
}
