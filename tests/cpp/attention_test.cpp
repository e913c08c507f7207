#include "fixture.h"

namespace {

// Two heads on one key head. `key(j)` and `value(j)` point to the rows that the query sees.
template <class Key, class Value>
double attended(const float* query, int64_t size, int first, int end, Key key, Value value, int col) {
  double total = 0, sum = 0;
  for (int j = first; j < end; ++j) {
    const double weight = std::exp(dot(query, 1, key(j), 1, size) / std::sqrt(size));
    total += weight, sum += weight * value(j)[col];
  }
  return total ? sum / total : 0;
}

Array indices(Shape shape, const std::vector<float>& values, Device device) {
  Array array(std::move(shape), Dtype::int64, device);
  array.write(values);
  return array;
}

}  // namespace

class Attention : public Ops {
 protected:
  // A GPU rounds the weights to the dtype.
  const double scale = dtype == Dtype::fp32 ? 1 : dtype == Dtype::fp16 ? 150 : 1200;

  void SetUp() override {
    Ops::SetUp();
    if (device == Device::cuda && dtype == Dtype::fp32) GTEST_SKIP() << "no GPU kernel takes fp32";
  }
};

TEST_P(Attention, CausalWithAWindowAndAKeyRange) {
  for (const int64_t size : {40, 128, 256})
    for (const int queries : {3, 150}) {
      const Array q = random({1, 2, queries, size}), k = random({1, 1, 200, size}), v = random(k.shape);
      const Array out = blank(q.shape), range = indices({1, 2}, {60, 190}, device);
      attention(q, k, v, range, out, {true, std::nullopt, 100});
      const auto qs = q.read(), ks = k.read(), vs = v.read();
      expect_near(
          out,
          [&](int64_t i) {
            const int place = i / size % queries + 190 - queries;
            return attended(&qs[i / size * size], size, std::max(60, place - 99), place + 1,
                            [&](int j) { return &ks[j * size]; }, [&](int j) { return &vs[j * size]; }, i % size);
          },
          scale);
    }
}

TEST_P(Attention, OfPackedSequences) {
  const Array q = random({150, 2, 64}), k = random({90, 1, 64}), v = random(k.shape), out = blank(q.shape);
  packed_attention(q, k, v, indices({3}, {0, 140, 147}, device), indices({3}, {0, 30, 90}, device), out);
  const auto qs = q.read(), ks = k.read(), vs = v.read();
  expect_near(
      out,
      [&](int64_t i) {
        const int token = i / 128;
        return attended(&qs[i / 64 * 64], 64, token < 140 ? 0 : 30, token < 140 ? 30 : token < 147 ? 90 : 0,
                        [&](int j) { return &ks[j * 64]; }, [&](int j) { return &vs[j * 64]; }, i % 64);
      },
      scale);
}

TEST_P(Attention, OfPages) {
  const Array q = random({1, 2, 1, 64}), k = random({4, 16, 1, 64}), v = random(k.shape), out = blank(q.shape);
  paged_attention(q, k, v, indices({1, 3}, {3, 1, -1}, device), indices({1}, {25}, device), out);
  const auto qs = q.read(), ks = k.read(), vs = v.read();
  const auto row = [](int j) { return (j < 16 ? 48 + j : j) * 64; };
  expect_near(
      out,
      [&](int64_t i) {
        return attended(&qs[i / 64 * 64], 64, 0, 25, [&](int j) { return &ks[row(j)]; },
                        [&](int j) { return &vs[row(j)]; }, i % 64);
      },
      scale);
  if (device == Device::cpu)
    EXPECT_THROW(paged_attention(q, k, v, indices({1, 3}, {3, 1, -1}, device), indices({1}, {33}, device), out), Error);
}

TEST_P(Attention, WithNoKeysGivesZeros) {
  const Array q = random({1, 2, 40, 64}), k = random({1, 1, 0, 64}), out = blank(q.shape);
  attention(q, k, k, std::nullopt, out);
  expect_near(out, [](int64_t) { return 0.0; }, 0);
}

INSTANTIATE_TEST_SUITE_P(On, Attention, places(), place_name);
