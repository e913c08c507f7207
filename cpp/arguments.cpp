#include "cpp/arguments.h"

#include <algorithm>
#include <iterator>

#ifdef _OPENMP
#include <omp.h>
#endif

#include "cpp/runtime.h"

namespace speedtrap::api {
namespace {

// One past the address of its last element.
uintptr_t end_of(const Tensor& x) {
  int64_t span = x.elements() > 0;
  for (size_t d = 0; d < x.shape.size() && span; ++d) span += (x.shape[d] - 1) * x.strides[d];
  return reinterpret_cast<uintptr_t>(x.data) + span * item_size(x.dtype);
}

bool overlaps_itself(const Tensor& x) {
  std::vector<std::pair<int64_t, int64_t>> steps;
  for (size_t d = 0; d < x.shape.size(); ++d)
    if (x.shape[d] > 1) steps.emplace_back(x.strides[d], x.shape[d]);
  std::sort(steps.begin(), steps.end());
  int64_t span = 1;
  for (const auto& [stride, size] : steps) {
    if (stride < span) return true;
    span += (size - 1) * stride;
  }
  return false;
}

}  // namespace

void invalid(const std::string& message) { throw Error(Error::Kind::invalid_argument, message); }
void unsupported(const std::string& message) { throw Error(Error::Kind::unsupported, message); }

const char* name_of(Dtype dtype) {
  constexpr const char* names[] = {"fp32", "fp16", "bf16", "int64", "int32"};
  return static_cast<size_t>(dtype) < std::size(names) ? names[static_cast<int>(dtype)] : "unknown";
}

std::string describe(const Shape& shape) {
  std::string text;
  for (const int64_t size : shape) text += (text.empty() ? "" : ", ") + std::to_string(size);
  return "[" + text + "]";
}

void check_placed(Named named, Named lead) {
  const Tensor& x = *named.tensor;
  const auto fault = [&](const std::string& text) { invalid(std::string(named.name) + text); };
  const auto negative = [](const Shape& all) {
    return std::any_of(all.begin(), all.end(), [](int64_t it) { return it < 0; });
  };
  if (x.strides.size() != x.shape.size() || negative(x.shape) || negative(x.strides))
    fault(" has shape " + describe(x.shape) + " and strides " + describe(x.strides));
  if (x.elements() && !x.data) fault(" has no data");
  if (reinterpret_cast<uintptr_t>(x.data) % item_size(x.dtype))
    fault(" is not aligned to its own dtype");
  if (x.device != lead.tensor->device)
    fault(" is not on the same device as " + std::string(lead.name));
}

void check_dtype(Named x, Named lead) {
  const Dtype dtype = lead.tensor->dtype;
  if (dtype != Dtype::fp32 && dtype != Dtype::fp16 && dtype != Dtype::bf16)
    invalid(std::string(lead.name) + " has dtype " + name_of(dtype) + "; use fp32, fp16 or bf16");
  if (x.tensor->dtype != dtype)
    invalid(std::string(x.name) + " has dtype " + name_of(x.tensor->dtype) + ", but " +
            std::string(lead.name) + " has " + name_of(dtype));
}

void check_dims(Named x, size_t least, size_t most) {
  const size_t dims = x.tensor->shape.size();
  if (dims < least || dims > most)
    invalid(std::string(x.name) + " has shape " + describe(x.tensor->shape) + ", but must have " +
            (least == most ? "" : dims < least ? "at least " : "at most ") +
            std::to_string(dims < least ? least : most) + " dimensions");
}

void check_shape(Named x, const Shape& shape) {
  if (x.tensor && x.tensor->shape != shape)
    invalid(std::string(x.name) + " has shape " + describe(x.tensor->shape) + ", but must have " +
            describe(shape));
}

void check_contiguous(Named x) {
  if (!x.tensor || !x.tensor->elements()) return;
  int64_t step = 1;
  for (size_t d = x.tensor->shape.size(); d--; step *= x.tensor->shape[d])
    if (x.tensor->shape[d] > 1 && x.tensor->strides[d] != step)
      unsupported(std::string(x.name) + " must be contiguous");
}

void check_writable(Named out) {
  const Tensor& to = *out.tensor;
  if (!to.elements()) return;
  if (overlaps_itself(to)) invalid(std::string(out.name) + " has elements that share memory");
  if (!to.shape.empty() && to.shape.back() > 1 && to.strides.back() != 1)
    unsupported(std::string(out.name) + " must have contiguous rows");
}

void check_apart(Named out, Named other) {
  const Tensor &to = *out.tensor, &x = *other.tensor;
  const auto start_of = [](const Tensor& it) { return reinterpret_cast<uintptr_t>(it.data); };
  if (std::max(start_of(to), start_of(x)) < std::min(end_of(to), end_of(x)))
    invalid(std::string(out.name) + " shares memory with " + std::string(other.name));
}

int64_t row_count(const Tensor& x) {
  int64_t rows = 1;
  for (size_t d = 0; d + 1 < x.shape.size(); ++d) rows *= x.shape[d];
  return rows;
}

Matrix as_rows(Named named) {
  const Tensor& x = *named.tensor;
  const int64_t col_stride = x.shape.back() > 1 ? x.strides.back() : 1;
  Matrix matrix{x.data, x.shape.back() * col_stride, col_stride, 0};
  int64_t rows = 1;
  for (size_t d = x.shape.size() - 1; d-- && x.elements(); rows *= x.shape[d]) {
    if (x.shape[d] == 1) continue;
    if (rows == 1) matrix.row_stride = x.strides[d];
    if (x.strides[d] != rows * matrix.row_stride)
      unsupported("the rows of " + std::string(named.name) + " must be evenly spaced");
  }
  return matrix;
}

int32_t dtype_code(Dtype dtype) {
  return dtype == Dtype::fp32 ? kFp32 : dtype == Dtype::fp16 ? kFp16 : kBf16;
}

int32_t thread_count(const Options& options) {
  if (options.threads < 0) invalid("options.threads is negative");
#ifdef _OPENMP
  return options.threads ? options.threads : omp_get_max_threads();
#else
  return 1;
#endif
}

void check_status(int status) {
  if (status == kOk) return;
  if (status == kUnsupported) unsupported("the kernel does not take these sizes or strides");
  if constexpr (kWithCuda)
    if (status > 0) throw Error(Error::Kind::failed, gpu::describe(status));
  throw Error(Error::Kind::failed, "out of memory");
}

}  // namespace speedtrap::api
