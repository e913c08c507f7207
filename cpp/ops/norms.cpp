// The norms that share ops/norms/forward.cpp: all but rms_norm itself.
#include "cpp/launch.h"
#include "ops/add_gemma_rms_norm/args.h"
#include "ops/add_layer_norm/args.h"
#include "ops/add_rms_norm/args.h"
#include "ops/gemma_rms_norm/args.h"
#include "ops/layer_norm/args.h"
#include "speedtrap/layer_norm.h"
#include "speedtrap/rms_norm.h"

SPEEDTRAP_KERNELS(norm, NormArgs)

namespace speedtrap::api {
namespace {

enum class Kind { rms, gemma, layer };

struct NormTensors {
  const Tensor *x, *residual, *weight, *bias, *out, *sum;
};

const Tensor* given(const std::optional<Tensor>& x) { return x ? &*x : nullptr; }

void normalise(const NormTensors& t, Kind kind, float eps, const Options& options) {
  const NormArgs args{row_grid(row_count(*t.x), t.x->shape.back(),
                               {t.x, t.residual, t.weight, t.bias, t.out, t.sum}, options),
                      strided_rows({"x", t.x}),
                      strided_rows({"residual", t.residual}),
                      strided_rows({"weight", t.weight}),
                      strided_rows({"bias", t.bias}),
                      strided_rows({"out", t.out}),
                      strided_rows({"sum", t.sum}),
                      eps,
                      float(kind == Kind::gemma || !t.weight),
                      kind == Kind::layer};
  if (t.x->elements()) launch_norm(*t.x, args);
}

}  // namespace
}  // namespace speedtrap::api

void speedtrap::v1::gemma_rms_norm(const Tensor& x, const std::optional<Tensor>& weight,
                                   const Tensor& out, float eps, const Options& options) {
  using namespace api;
  const NormTensors tensors{&x, nullptr, given(weight), nullptr, &out, nullptr};
  check_call(kGemmaRmsNormShapes, {&x, given(weight), &out});
  normalise(tensors, Kind::gemma, eps, options);
}

void speedtrap::v1::add_rms_norm(const Tensor& x, const Tensor& residual,
                                 const std::optional<Tensor>& weight, const Tensor& out,
                                 const Tensor& sum, float eps, const Options& options) {
  using namespace api;
  const NormTensors tensors{&x, &residual, given(weight), nullptr, &out, &sum};
  check_call(kAddRmsNormShapes, {&x, &residual, given(weight), &out, &sum});
  normalise(tensors, Kind::rms, eps, options);
}

void speedtrap::v1::add_gemma_rms_norm(const Tensor& x, const Tensor& residual,
                                       const std::optional<Tensor>& weight, const Tensor& out,
                                       const Tensor& sum, float eps, const Options& options) {
  using namespace api;
  const NormTensors tensors{&x, &residual, given(weight), nullptr, &out, &sum};
  check_call(kAddGemmaRmsNormShapes, {&x, &residual, given(weight), &out, &sum});
  normalise(tensors, Kind::gemma, eps, options);
}

void speedtrap::v1::layer_norm(const Tensor& x, const std::optional<Tensor>& weight,
                               const std::optional<Tensor>& bias, const Tensor& out, float eps,
                               const Options& options) {
  using namespace api;
  const NormTensors tensors{&x, nullptr, given(weight), given(bias), &out, nullptr};
  check_call(kLayerNormShapes, {&x, given(weight), given(bias), &out});
  normalise(tensors, Kind::layer, eps, options);
}

void speedtrap::v1::add_layer_norm(const Tensor& x, const Tensor& residual,
                                   const std::optional<Tensor>& weight,
                                   const std::optional<Tensor>& bias, const Tensor& out,
                                   const Tensor& sum, float eps, const Options& options) {
  using namespace api;
  const NormTensors tensors{&x, &residual, given(weight), given(bias), &out, &sum};
  check_call(kAddLayerNormShapes, {&x, &residual, given(weight), given(bias), &out, &sum});
  normalise(tensors, Kind::layer, eps, options);
}
