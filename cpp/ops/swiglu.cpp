#include "speedtrap/swiglu.h"

#include "cpp/product.h"
#include "ops/swiglu/args.h"

void speedtrap::v1::swiglu(const Tensor& x, const Tensor& weight, const Tensor& out,
                           const Options& options) {
  api::check_call(kSwigluShapes, {&x, &weight, &out});
  Epilogue epilogue{};
  epilogue.gated = 1;
  api::layer(x, weight, out, epilogue, options);
}
