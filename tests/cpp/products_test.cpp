#include <algorithm>

#include "fixture.h"

namespace {

struct Sizes {
  int64_t m, n, k;
  float scale() const { return std::pow(k + 1.0f, -0.25f); }  // For sums near 1.
};

// Empty, ragged, deep, and with enough tiles for the persistent kernels.
const Sizes kSizes[] = {{0, 8, 8},      {8, 0, 8},         {8, 8, 0},
                        {1, 1, 1},      {17, 33, 65},      {1, 136, 72},
                        {40, 24, 4104}, {1160, 1288, 136}, {1031, 1101, 131}};

std::string label(const Sizes& s) {
  return std::to_string(s.m) + "x" + std::to_string(s.n) + "x" + std::to_string(s.k);
}

double logistic(double z) { return 1 / (1 + std::exp(-z)); }

double activated(Activate kind, double z) {
  switch (kind) {
    case Activate::relu: return std::max(z, 0.0);
    case Activate::gelu: return z * (1 + std::erf(z / std::sqrt(2.0))) / 2;
    case Activate::gelu_tanh:
      return z * (1 + std::tanh(std::sqrt(2 / M_PI) * (z + 0.044715 * z * z * z))) / 2;
    case Activate::silu: return z * logistic(z);
    default: return z;
  }
}

}  // namespace

TEST_P(Ops, MatmulInEachOrder) {
  for (const Sizes& s : kSizes)
    for (const int order : {0, 1, 2, 3}) {
      SCOPED_TRACE(label(s) + " order " + std::to_string(order));
      const Array a = random(order & 1 ? Shape{s.k, s.m} : Shape{s.m, s.k}, s.scale());
      const Array b = random(order & 2 ? Shape{s.n, s.k} : Shape{s.k, s.n}, s.scale(), order == 3);
      const Tensor left = order & 1 ? a.transposed() : Tensor(a);
      const Tensor right = order & 2 ? b.transposed() : Tensor(b);
      const Array out = blank({s.m, s.n});
      matmul(left, right, out);
      const auto x = a.read(), y = b.read();
      expect_near(out, [&](int64_t i) {
        return dot(x.data() + i / s.n * left.strides[0], left.strides[1],
                   y.data() + i % s.n * right.strides[1], right.strides[0], s.k);
      });
    }
}

TEST_P(Ops, MatmulOfBatches) {
  for (const Sizes& s : {Sizes{5, 7, 9}, Sizes{520, 776, 136}})
    for (const bool shared : {false, true}) {
      const Array a = random({3, s.m, s.k}, s.scale()), out = blank({3, s.m, s.n});
      const Array b = random(shared ? Shape{s.k, s.n} : Shape{3, s.k, s.n}, s.scale());
      matmul(a, b, out);
      const auto x = a.read(), y = b.read();
      expect_near(out, [&](int64_t i) {
        const int64_t item = shared ? 0 : i / (s.m * s.n);
        return dot(&x[i / s.n * s.k], 1, &y[item * s.k * s.n + i % s.n], s.n, s.k);
      });
    }
}

TEST_P(Ops, LinearWithEachActivation) {
  for (const Sizes& s : kSizes) {
    const Array x = random({s.m, s.k}, s.scale()), weight = random({s.n, s.k}, s.scale());
    const Array bias = random({s.n});
    const auto xs = x.read(), ws = weight.read(), bs = bias.read();
    for (int code = 0; code < 5; ++code) {
      SCOPED_TRACE(label(s) + " activation " + std::to_string(code));
      const bool biased = code != 1;
      const Array out = blank({s.m, s.n});
      linear(x, weight, biased ? std::optional<Tensor>(bias) : std::nullopt, out, Activate(code));
      expect_near(out, [&](int64_t i) {
        const double sum = dot(xs.data() + i / s.n * s.k, 1, ws.data() + i % s.n * s.k, 1, s.k);
        return activated(Activate(code), sum + biased * bs[i % s.n]);
      });
    }
  }
}

TEST_P(Ops, Swiglu) {
  for (const Sizes& s : kSizes) {
    SCOPED_TRACE(label(s));
    const Array x = random({1, s.m, s.k}, s.scale()), weight = random({2 * s.n, s.k}, s.scale());
    const Array out = blank({1, s.m, s.n});
    swiglu(x, weight, out);
    const auto xs = x.read(), ws = weight.read();
    const auto exact = [&](int64_t i) {
      const auto sum = [&](int64_t row) {
        return dot(xs.data() + i / s.n * s.k, 1, ws.data() + row * s.k, 1, s.k);
      };
      return activated(Activate::silu, sum(i % s.n)) * sum(s.n + i % s.n);
    };
    expect_near(out, exact, 4);
  }
}

TEST_P(Ops, EmbedMatmul) {
  std::vector<Sizes> sizes(std::begin(kSizes), std::end(kSizes));
  sizes.push_back({3300, 8, 4104});  // More rows than are gathered at once.
  for (const Sizes& s : sizes) {
    SCOPED_TRACE(label(s));
    const Array ids = support::make_ids(s.m, 101, device), table = random({101, s.k}, s.scale());
    const Array weight = random({s.k, s.n}, s.scale()), out = blank({s.m, s.n});
    embed_matmul(ids, table, weight, out);
    const auto rows = ids.read(), ts = table.read(), ws = weight.read();
    expect_near(out, [&](int64_t i) {
      return dot(ts.data() + int64_t(rows[i / s.n]) * s.k, 1, ws.data() + i % s.n, s.n, s.k);
    });
  }
}

TEST_P(Ops, GroupedMatmul) {
  if (device == Device::cuda && dtype == Dtype::fp32) GTEST_SKIP() << "no GPU kernel takes fp32";
  for (const Sizes& s : {Sizes{0, 8, 8}, {8, 0, 8}, {8, 8, 0}, {1, 1, 1}, {37, 45, 83}, {700, 328, 136}})
    for (const bool by_cols : {false, true}) {
      SCOPED_TRACE(label(s) + (by_cols ? " by columns" : ""));
      // The second group is empty, and some rows come after the last.
      const std::vector<float> bounds{float(s.m / 5), float(s.m / 5), float(s.m - s.m / 4)};
      Array ends({3}, Dtype::int32, device);
      ends.write(bounds);
      const Array x = random({s.m, s.k}, s.scale()), out = blank({s.m, s.n});
      const Array stored = random(by_cols ? Shape{3, s.n, s.k} : Shape{3, s.k, s.n}, s.scale());
      const Tensor weights = by_cols ? stored.transposed() : Tensor(stored);
      grouped_matmul(x, weights, ends, out);
      const auto xs = x.read(), ws = stored.read();
      expect_near(out, [&](int64_t i) {
        const int64_t group = std::upper_bound(bounds.begin(), bounds.end(), i / s.n) - bounds.begin();
        if (group == 3 || !s.k) return 0.0;
        return dot(&xs[i / s.n * s.k], 1, &ws[group * s.k * s.n + i % s.n * weights.strides[2]],
                   weights.strides[1], s.k);
      });
    }
}

TEST_P(Ops, RnnCell) {
  for (const auto& sizes : {Shape{8, 1024, 256, 128}, Shape{3, 17, 9, 5}, Shape{700, 1032, 520, 72},
                            Shape{0, 8, 8, 8}, Shape{2, 0, 8, 8}}) {
    const int64_t batch = sizes[0], in = sizes[1], units = sizes[2], outputs = sizes[3];
    SCOPED_TRACE(label({batch, in, units}));
    const Array x = random({batch, in}), hidden = random({batch, units});
    const Array i2h = random({units, in + units}, 0.03f), i2h_bias = random({units});
    const Array h2o = random({outputs, units}, 0.1f), h2o_bias = random({outputs});
    const Array output = blank({batch, outputs}), state = blank({batch, units});
    rnn_cell(x, hidden, i2h, i2h_bias, h2o, h2o_bias, output, state);
    const auto xs = x.read(), hs = hidden.read(), first = i2h.read(), first_bias = i2h_bias.read();
    expect_near(state, [&](int64_t i) {
      const float* const weights = &first[i % units * (in + units)];
      return std::tanh(dot(xs.data() + i / units * in, 1, weights, 1, in) +
                       dot(&hs[i / units * units], 1, weights + in, 1, units) +
                       first_bias[i % units]);
    });
    const auto states = state.read(), second = h2o.read(), second_bias = h2o_bias.read();
    expect_near(output, [&](int64_t i) {
      return dot(&states[i / outputs * units], 1, &second[i % outputs * units], 1, units) +
             second_bias[i % outputs];
    });
  }
}
