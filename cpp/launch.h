// Runs the kernel for a device, and builds the structs that several ops share.
#pragma once

#include "cpp/arguments.h"
#include "cpp/runtime.h"
#include "cpp/shapes.h"
#include "ops/elementwise/args.h"
#include "ops/row_group/args.h"
#include "ops/rowwise/args.h"

// Declares an op's two entries of cmake/kernels.cmake, and `launch_<op>(x, args)`, which runs the
// one for the device and dtype of x.
#define SPEEDTRAP_KERNELS(op, Args)                                                  \
  extern "C" int speedtrap_##op##_cpu(const speedtrap::Args*);                       \
  extern "C" speedtrap::api::GpuKernel speedtrap_##op##_cuda;                        \
  static void launch_##op(const speedtrap::Tensor& x, const speedtrap::Args& args) { \
    using namespace speedtrap::api;                                                  \
    if constexpr (kWithCuda)                                                         \
      if (x.device == speedtrap::Device::cuda)                                       \
        return check_status(speedtrap_##op##_cuda(&args, dtype_code(x.dtype)));      \
    check_status(speedtrap_##op##_cpu(&args));                                       \
  }

namespace speedtrap::api {

// For tensors that have passed check_call.
BinaryArgs binary_args(const Tensor& a, const Tensor& b, const Tensor& out, const Options& options);
RowArgs row_args(const Tensor& x, const Tensor& out, const Options& options);

// For the kernels of ops/row_group/kernel.h. `tensors` are all of x's dtype that the kernel takes;
// one that was left out is null.
RowGrid row_grid(int64_t rows, int64_t cols, std::initializer_list<const Tensor*> tensors,
                 const Options& options);
StridedRows strided_rows(Named x);

// The distance between the rows of x, whose elements must be adjacent.
int64_t row_stride(Named x);

}  // namespace speedtrap::api
