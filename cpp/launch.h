// Runs the kernel for a device, and builds the structs that several ops share.
#pragma once

#include "cpp/arguments.h"
#include "ops/elementwise/args.h"
#include "ops/rowwise/args.h"

// Declares an op's two entries of cmake/kernels.cmake, and `launch_<op>(device, args)` over them.
#define SPEEDTRAP_KERNELS(op, Args)                                                 \
  extern "C" int speedtrap_##op##_cpu(const speedtrap::Args*);                      \
  extern "C" int speedtrap_##op##_cuda(const speedtrap::Args*);                     \
  static void launch_##op(speedtrap::Device device, const speedtrap::Args& args) {  \
    if constexpr (speedtrap::api::kWithCuda)                                        \
      if (device == speedtrap::Device::cuda)                                        \
        return speedtrap::api::check_status(speedtrap_##op##_cuda(&args));          \
    speedtrap::api::check_status(speedtrap_##op##_cpu(&args));                      \
  }

namespace speedtrap::api {

// Both check their arguments. `out` may be an input itself, if that has its shape and strides.
BinaryArgs binary_args(const Tensor& a, const Tensor& b, const Tensor& out, const Options& options);
RowArgs row_args(const Tensor& x, const Tensor& out, const Options& options);

// The distance between the rows of x, whose elements must be adjacent.
int64_t row_stride(Named x);

}  // namespace speedtrap::api
