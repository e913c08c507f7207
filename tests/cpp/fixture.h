// Runs a test on each device and dtype, against sums in double precision.
#pragma once

#include <gtest/gtest.h>

#include <cmath>

#include "cpp/support/array.h"
#include "speedtrap/speedtrap.h"

using namespace speedtrap;
using support::Array;

class Ops : public testing::TestWithParam<std::tuple<Device, Dtype>> {
 protected:
  const Device device = std::get<0>(GetParam());
  const Dtype dtype = std::get<1>(GetParam());

  void SetUp() override {
    if (const std::string reason = why_unavailable(device); !reason.empty()) GTEST_SKIP() << reason;
  }

  Array random(Shape shape, float scale = 1, int64_t offset = 0) const {
    return {std::move(shape), dtype, device, scale, offset};
  }

  // NaN, so that an element left unwritten shows.
  Array blank(Shape shape) const { return random(std::move(shape), NAN); }

  // Each element is within one rounding of `exact(index)`, and of fp32 sums of size `scale`. A
  // large output is sampled, after a search of all of it for NaN.
  template <class Exact>
  void expect_near(const Array& out, Exact exact, double scale = 1) const {
    const std::vector<float> got = out.read();
    const double rounding = dtype == Dtype::bf16 ? 0x1p-8 : dtype == Dtype::fp16 ? 0x1p-11 : 0;
    for (size_t i = 0; i < got.size(); ++i) ASSERT_FALSE(std::isnan(got[i])) << "at " << i;
    const int64_t step = got.size() > 20000 ? got.size() / 9973 | 1 : 1;
    for (int64_t i = int64_t(got.size()) - 1; i >= 0; i -= step) {
      const double value = exact(i);
      ASSERT_NEAR(got[i], value, (rounding + 1e-6) * std::abs(value) + 1e-5 * scale) << "at " << i;
    }
  }
};

inline auto places() {
  return testing::Combine(testing::Values(Device::cpu, Device::cuda),
                          testing::Values(Dtype::fp32, Dtype::fp16, Dtype::bf16));
}

inline std::string place_name(const testing::TestParamInfo<Ops::ParamType>& info) {
  const char* const dtypes[] = {"fp32", "fp16", "bf16"};
  return (std::get<0>(info.param) == Device::cpu ? "cpu_" : "cuda_") +
         std::string(dtypes[int(std::get<1>(info.param))]);
}

inline double dot(const float* x, int64_t x_step, const float* y, int64_t y_step, int64_t count) {
  double sum = 0;
  for (int64_t k = 0; k < count; ++k) sum += double(x[k * x_step]) * y[k * y_step];
  return sum;
}
