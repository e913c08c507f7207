// A tensor that owns its memory and is read and written as floats, for tests and benchmarks.
#pragma once

#include <random>

#include "native/cpu/element.h"
#include "speedtrap/memory.h"

namespace speedtrap::support {

class Array : public Tensor {
 public:
  // Seeded normal values. Contiguous, and `offset` elements past an aligned address.
  Array(Shape shape, Dtype dtype, Device device, float scale = 1, int64_t offset = 0)
      : Tensor(nullptr, dtype, std::move(shape), device),
        offset_(offset),
        buffer_((offset + elements()) * item_size(dtype), device) {
    data = static_cast<char*>(buffer_.data()) + offset * item_size(dtype);
    thread_local std::minstd_rand engine;
    std::normal_distribution<float> normal;
    std::vector<float> values(elements());
    constexpr size_t kPeriod = 65521;  // Large arrays repeat, since drawing is slow.
    for (size_t i = 0; i < values.size(); ++i)
      values[i] = i < kPeriod ? scale * normal(engine) : values[i - kPeriod];
    write(values);
  }

  void write(const std::vector<float>& values) {
    with_type([&](auto element) {
      std::vector<decltype(element)> raw(offset_ + elements());
      for (size_t i = 0; i < values.size(); ++i) raw.at(offset_ + i) = decltype(element)(values[i]);
      buffer_.copy_from_host(raw.data());
    });
  }

  std::vector<float> read() const {
    std::vector<float> values(elements());
    with_type([&](auto element) {
      std::vector<decltype(element)> raw(offset_ + elements());
      buffer_.copy_to_host(raw.data());
      for (size_t i = 0; i < values.size(); ++i) values[i] = float(raw[offset_ + i]);
    });
    return values;
  }

 private:
  template <class Body>
  void with_type(Body body) const {
    if (dtype == Dtype::fp32) body(float{});
    if (dtype == Dtype::fp16) body(cpu::Fp16{});
    if (dtype == Dtype::bf16) body(cpu::Bf16{});
    if (dtype == Dtype::int64) body(int64_t{});
    if (dtype == Dtype::int32) body(int32_t{});
  }

  int64_t offset_;
  Buffer buffer_;
};

// `count` ids spread over a table of `rows`.
inline Array make_ids(int64_t count, int64_t rows, Device device) {
  Array ids({count}, Dtype::int64, device);
  std::vector<float> values(count);
  for (int64_t i = 0; i < count; ++i) values[i] = (i * 7919 + rows - 1) % rows;
  ids.write(values);
  return ids;
}

}  // namespace speedtrap::support
