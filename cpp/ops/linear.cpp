#include "speedtrap/linear.h"

#include "cpp/product.h"
#include "ops/linear/args.h"

void speedtrap::v1::linear(const Tensor& x, const Tensor& weight, const std::optional<Tensor>& bias,
                           const Tensor& out, Activate activation, const Options& options) {
  using namespace api;
  static_assert(int(Activate::relu) == kRelu && int(Activate::gelu) == kGelu &&
                int(Activate::gelu_tanh) == kGeluTanh && int(Activate::silu) == kSilu);
  const Tensor* const added = bias ? &*bias : nullptr;
  check_call(kLinearShapes, {&x, &weight, added, &out});
  check_contiguous({"bias", added});
  if (static_cast<unsigned>(activation) > kSilu) invalid("activation is not one of Activate");

  Epilogue epilogue{};
  epilogue.bias = bias ? bias->data : nullptr;
  epilogue.activation = static_cast<int32_t>(activation);
  layer(x, weight, out, epilogue, options);
}
