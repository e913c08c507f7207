#include "speedtrap/rms_norm.h"

#include "cpp/launch.h"
#include "ops/rms_norm/args.h"

SPEEDTRAP_KERNELS(rms_norm, RmsNormArgs)

void speedtrap::v1::rms_norm(const Tensor& x, const std::optional<Tensor>& weight,
                             const Tensor& out, float eps, const Options& options) {
  using namespace api;
  const RmsNormArgs args{row_args(x, out, options), weight ? weight->data : nullptr, eps};
  const Named scale{"weight", weight ? &*weight : nullptr};
  check_alike({{"x", &x}, scale});
  check_shape(scale, {args.rows.cols}), check_contiguous(scale);
  check_output({"out", &out}, x.shape, {scale});
  if (x.elements()) launch_rms_norm(x.device, args);
}
