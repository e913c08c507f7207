#include "speedtrap/linear.h"

#include "cpp/product.h"

void speedtrap::v1::linear(const Tensor& x, const Tensor& weight, const std::optional<Tensor>& bias,
                           const Tensor& out, Activate activation, const Options& options) {
  using namespace api;
  static_assert(int(Activate::relu) == kRelu && int(Activate::gelu) == kGelu &&
                int(Activate::gelu_tanh) == kGeluTanh && int(Activate::silu) == kSilu);
  const MatmulArgs product = layer_product(x, weight, out, 1, options);
  const Named added{"bias", bias ? &*bias : nullptr};
  check_alike({{"x", &x}, added});
  check_shape(added, {product.n}), check_contiguous(added);
  check_output({"out", &out}, out.shape, {added});
  if (static_cast<unsigned>(activation) > kSilu) invalid("activation is not one of Activate");

  Epilogue epilogue{};
  epilogue.bias = bias ? bias->data : nullptr;
  epilogue.activation = static_cast<int32_t>(activation);
  multiply(x.device, product, epilogue);
}
