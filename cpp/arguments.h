// Checks that all ops share, and the step from a Tensor to a kernel's struct.
#pragma once

#include <initializer_list>
#include <string>

#include "ops/matmul/args.h"
#include "speedtrap/core.h"

namespace speedtrap::api {

constexpr bool kWithCuda = SPEEDTRAP_WITH_CUDA;

// An argument, and what errors call it. A null tensor is an optional one that was left out.
struct Named {
  const char* name;
  const Tensor* tensor;
};

[[noreturn]] void invalid(const std::string& message);
[[noreturn]] void unsupported(const std::string& message);
std::string describe(const Shape& shape);

// Each has sound strides and the device of the first, which must be usable.
void check_placed(std::initializer_list<Named> arguments);
// The same, and each has the dtype of the first: fp32, fp16 or bf16.
void check_alike(std::initializer_list<Named> arguments);
void check_dims(Named x, size_t least, size_t most = SIZE_MAX);
void check_shape(Named x, const Shape& shape);
void check_contiguous(Named x);
// It has this shape and contiguous rows, and shares no memory with itself or with any of `others`.
void check_output(Named out, const Shape& shape, std::initializer_list<Named> others);

// `shape` with its last size replaced.
Shape with_last(Shape shape, int64_t size);
// The number of rows that all dimensions but the last make.
int64_t row_count(const Tensor& x);
// Those rows as one matrix. They must be evenly spaced.
Matrix as_rows(Named x);

int32_t dtype_code(Dtype dtype);
int32_t thread_count(const Options& options);
// Throws if a kernel or CUDA returned anything but kOk.
void check_status(int status);

}  // namespace speedtrap::api
