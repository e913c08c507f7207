#include "fixture.h"

namespace {

template <class Call>
void expect_error(const std::string& text, Call call,
                  Error::Kind kind = Error::Kind::invalid_argument) {
  try {
    call();
    ADD_FAILURE() << "no error that says: " << text;
  } catch (const Error& error) {
    EXPECT_NE(std::string(error.what()).find(text), std::string::npos) << error.what();
    EXPECT_EQ(error.kind(), kind) << error.what();
  }
}

}  // namespace

class Errors : public testing::Test {
 protected:
  float in[16] = {1, 2, 3, 4}, result[16] = {};
  const Tensor x{in, {2, 2}}, out{result, {2, 2}};

  void TearDown() override {
    for (const float value : result) EXPECT_EQ(value, 0) << "a refused call wrote its output";
  }
};

TEST_F(Errors, EndsOfGroups) {
  const Tensor weights(in, {2, 2, 2});
  for (const std::vector<int32_t>& ends : {std::vector{2, 1}, {1, 3}, {-1, 2}})
    expect_error("ends must not fall", [&] { grouped_matmul(x, weights, {ends.data(), {2}}, out); });
  const int64_t wide[] = {1, 2};
  expect_error("ends must have dtype int32", [&] { grouped_matmul(x, weights, {wide, {2}}, out); });
}

TEST_F(Errors, Shapes) {
  expect_error("does not fit b's [3, 2]", [&] { matmul(x, {in, {3, 2}}, out); });
  expect_error("at least 2 dimensions", [&] { matmul({in, {2}}, x, out); });
  expect_error("out has shape [2, 2], but must have [2, 3]", [&] { matmul(x, {in, {2, 3}}, out); });
  expect_error("bias has shape [3]", [&] { linear(x, x, Tensor(in, {3}), out); });
  expect_error("two equal halves", [&] { swiglu(x, {in, {3, 2}}, out); });
  expect_error("does not broadcast", [&] { add(x, {in, {3}}, out); });
  expect_error("weight has shape [3]", [&] { rms_norm(x, Tensor(in, {3}), out); });
  expect_error("i2h_weight has shape", [&] { rnn_cell(x, x, x, x, x, x, out, out); });
  expect_error("no tensor can have", [&] { Tensor(in, {-1}); });
  expect_error("no tensor can have", [&] { Tensor(in, {INT64_MAX / 2, 4}); });
}

TEST_F(Errors, DtypesAndDevices) {
  expect_error("b has dtype bf16, but a has fp32", [&] { mul(x, {in, Dtype::bf16, {2, 2}}, out); });
  expect_error("x has dtype int64", [&] { softmax({in, Dtype::int64, {2, 2}}, out); });
  expect_error("b is not on the same device", [&] { add(x, {in, {2, 2}, Device::cuda}, out); });
  expect_error("ids must have dtype int64", [&] { embed_matmul({in, {2}}, x, x, out); });
}

TEST_F(Errors, Memory) {
  const auto strided = [](float* data, Shape strides) {
    return Tensor(data, Dtype::fp32, {2, 2}, Device::cpu, strides);
  };
  expect_error("a has no data", [&] { add({nullptr, Dtype::fp32, {2, 2}}, x, out); });
  expect_error("strides [-2, 1]", [&] { add(strided(in + 2, {-2, 1}), x, out); });
  expect_error("out shares memory with a", [&] { matmul(out, x, out); });
  expect_error("out shares memory with b", [&] { add(x, out.transposed(), out); });
  expect_error("elements that share memory", [&] { matmul(x, x, strided(result, {0, 1})); });
  expect_error("contiguous rows", [&] { softmax(x.transposed(), out); }, Error::Kind::unsupported);
}

TEST_F(Errors, IdsOutOfRange) {
  for (const int64_t bad : {-1, 2}) {
    const int64_t ids[] = {0, bad};
    expect_error("ids holds " + std::to_string(bad), [&] { embed_matmul({ids, {2}}, x, x, out); });
  }
}

TEST_F(Errors, NoGpu) {
  const std::string reason = why_unavailable(Device::cuda);
  if (reason.empty()) GTEST_SKIP() << "there is a GPU";
  const Tensor on_gpu{in, {2, 2}, Device::cuda};
  expect_error(reason, [&] { softmax(on_gpu, on_gpu); }, Error::Kind::unavailable);
  expect_error(reason, [&] { Buffer(4, Device::cuda); }, Error::Kind::unavailable);
}
