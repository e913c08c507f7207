// Checks that all ops share, and the step from a Tensor to a kernel's struct.
#pragma once

#include <string>
#include <string_view>

#include "ops/matmul/args.h"
#include "speedtrap/core.h"

namespace speedtrap::api {

constexpr bool kWithCuda = SPEEDTRAP_WITH_CUDA;

// An argument, and what errors call it. A null tensor is an optional one that was left out.
struct Named {
  std::string_view name;
  const Tensor* tensor;
};

[[noreturn]] void invalid(const std::string& message);
[[noreturn]] void unsupported(const std::string& message);
const char* name_of(Dtype dtype);
std::string describe(const Shape& shape);

// It has sound strides, and the device of `lead`.
void check_placed(Named x, Named lead);
// It has the dtype of `lead`: fp32, fp16 or bf16.
void check_dtype(Named x, Named lead);
void check_dims(Named x, size_t least, size_t most = SIZE_MAX);
void check_shape(Named x, const Shape& shape);
void check_contiguous(Named x);
// It has contiguous rows, and no two of its elements share memory.
void check_writable(Named out);
void check_apart(Named out, Named other);

// The number of rows that all dimensions but the last make.
int64_t row_count(const Tensor& x);
// Those rows as one matrix. They must be evenly spaced.
Matrix as_rows(Named x);

int32_t dtype_code(Dtype dtype);
int32_t thread_count(const Options& options);
// Throws if a kernel or CUDA returned anything but kOk.
void check_status(int status);

}  // namespace speedtrap::api
