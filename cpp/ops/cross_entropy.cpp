#include "speedtrap/cross_entropy.h"

#include "cpp/launch.h"
#include "ops/cross_entropy/args.h"

SPEEDTRAP_KERNELS(cross_entropy, CrossEntropyArgs)

void speedtrap::v1::cross_entropy(const Tensor& logits, const Tensor& labels, const Tensor& losses,
                                  int64_t ignore_index, const Options& options) {
  using namespace api;
  check_call(kCrossEntropyShapes, {&logits, &labels, &losses});
  check_contiguous({"labels", &labels}), check_contiguous({"losses", &losses});
  const int64_t rows = labels.elements(), classes = logits.shape.back();
  if (!classes) invalid("a loss needs at least one class, but the logits have no columns");
  const auto* const values = static_cast<const int64_t*>(labels.data);
  for (int64_t i = 0; i < rows && labels.device == Device::cpu; ++i)
    if (values[i] != ignore_index && (values[i] < 0 || values[i] >= classes))
      invalid("labels holds " + std::to_string(values[i]) + ", which is out of range for " +
              std::to_string(classes) + " classes");
  const CrossEntropyArgs args{row_grid(rows, classes, {&logits}, options),
                              strided_rows({"logits", &logits}),
                              values,
                              static_cast<float*>(losses.data),
                              ignore_index,
                              {},
                              nullptr};
  if (rows) launch_cross_entropy(logits, args);
}
