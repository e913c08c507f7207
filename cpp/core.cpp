#include "speedtrap/core.h"

#include "cpp/arguments.h"

namespace speedtrap {
inline namespace v1 {

int64_t item_size(Dtype dtype) {
  return dtype == Dtype::int64 ? 8 : dtype == Dtype::fp32 || dtype == Dtype::int32 ? 4 : 2;
}

Tensor::Tensor(const void* data, Dtype dtype, Shape sizes, Device device, Shape steps)
    : data(const_cast<void*>(data)),
      dtype(dtype),
      shape(std::move(sizes)),
      device(device),
      strides(std::move(steps)) {
  const bool contiguous = strides.empty();
  if (contiguous) strides.resize(shape.size());
  int64_t step = 1;
  for (size_t d = shape.size(); d--;) {
    if (contiguous) strides[d] = step;
    if (shape[d] < 0 || __builtin_mul_overflow(step, shape[d] ? shape[d] : 1, &step) || step >> 59)
      api::invalid("no tensor can have shape " + api::describe(shape));
  }
}

int64_t Tensor::elements() const {
  int64_t count = 1;
  for (const int64_t size : shape) count *= size;
  return count;
}

Tensor Tensor::transposed() const {
  api::check_dims({"a tensor to transpose", this}, 2);
  if (strides.size() != shape.size()) api::invalid("a tensor needs one stride for each size");
  Tensor result = *this;
  std::swap(result.shape.end()[-1], result.shape.end()[-2]);
  std::swap(result.strides.end()[-1], result.strides.end()[-2]);
  return result;
}

}  // namespace v1
}  // namespace speedtrap
