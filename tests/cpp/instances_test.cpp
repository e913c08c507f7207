#include "fixture.h"

static std::string place_name(const testing::TestParamInfo<Ops::ParamType>& info) {
  const char* const dtypes[] = {"fp32", "fp16", "bf16"};
  return (std::get<0>(info.param) == Device::cpu ? "cpu_" : "cuda_") +
         std::string(dtypes[int(std::get<1>(info.param))]);
}

INSTANTIATE_TEST_SUITE_P(On, Ops,
                         testing::Combine(testing::Values(Device::cpu, Device::cuda),
                                          testing::Values(Dtype::fp32, Dtype::fp16, Dtype::bf16)),
                         place_name);
