#include "speedtrap/rms_norm.h"

#include "cpp/launch.h"
#include "ops/rms_norm/args.h"

SPEEDTRAP_KERNELS(rms_norm, RmsNormArgs)

void speedtrap::v1::rms_norm(const Tensor& x, const std::optional<Tensor>& weight,
                             const Tensor& out, float eps, const Options& options) {
  using namespace api;
  const Tensor* const scale = weight ? &*weight : nullptr;
  check_call(kRmsNormShapes, {&x, scale, &out}, InPlace::allowed);
  if (scale) check_contiguous({"weight", scale}), check_apart({"out", &out}, {"weight", scale});
  const RmsNormArgs args{row_args(x, out, options), scale ? scale->data : nullptr, eps};
  if (x.elements()) launch_rms_norm(x, args);
}
