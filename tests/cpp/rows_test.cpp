#include "fixture.h"

static const int64_t kRowLengths[] = {0, 1, 77, 4096, 131072};

TEST_P(Ops, SoftmaxOfPaddedRows) {
  for (const int64_t cols : kRowLengths) {
    const Array padded = random({3, cols + 8}, 3), out = blank({3, cols});
    softmax({padded.data, dtype, {3, cols}, device, padded.strides}, out);
    const auto x = padded.read();
    const auto power = [&](int64_t i) {
      return std::exp(double(x[i / cols * (cols + 8) + i % cols]));
    };
    double sums[3] = {};
    for (int64_t i = 0; i < 3 * cols; ++i) sums[i / cols] += power(i);
    expect_near(out, [&](int64_t i) { return power(i) / sums[i / cols]; }, 0.05);
  }
}

TEST_P(Ops, RmsNormWithAndWithoutAWeight) {
  for (const int64_t cols : kRowLengths)
    for (const bool weighted : {false, true}) {
      const Array x = random({2, 2, cols}), weight = random({cols}), out = blank(x.shape);
      rms_norm(x, weighted ? std::optional<Tensor>(weight) : std::nullopt, out, 0.25f);
      const auto xs = x.read(), ws = weight.read();
      double squares[4] = {};
      for (int64_t i = 0; i < 4 * cols; ++i) squares[i / cols] += double(xs[i]) * xs[i];
      expect_near(
          out,
          [&](int64_t i) {
            return xs[i] / std::sqrt(squares[i / cols] / cols + 0.25) *
                   (weighted ? ws[i % cols] : 1);
          },
          0.1);
    }
}
