#include "speedtrap/swiglu.h"

#include "cpp/product.h"

void speedtrap::v1::swiglu(const Tensor& x, const Tensor& weight, const Tensor& out,
                           const Options& options) {
  Epilogue epilogue{};
  epilogue.gated = 1;
  api::multiply(x.device, api::layer_product(x, weight, out, 2, options), epilogue);
}
