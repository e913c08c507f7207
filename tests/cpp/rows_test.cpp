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

TEST_P(Ops, EachOtherNorm) {
  for (const int64_t cols : {1, 77, 4096, 20000})
    for (int kind = 0; kind < 5; ++kind) {
      SCOPED_TRACE(kind);
      const Array x = random({3, cols}), residual = random(x.shape), weight = random({cols});
      const Array bias = random({cols}), out = blank(x.shape), sum = blank(x.shape);
      const bool adds = kind >= 2, centred = kind == 0 || kind == 2, gemma = kind == 1 || kind == 3;
      if (kind == 0) layer_norm(x, weight, bias, out, 0.25f);
      if (kind == 1) gemma_rms_norm(x, weight, out, 0.25f);
      if (kind == 2) add_layer_norm(x, residual, weight, bias, out, sum, 0.25f);
      if (kind == 3) add_gemma_rms_norm(x, residual, weight, out, sum, 0.25f);
      if (kind == 4) add_rms_norm(x, residual, weight, out, sum, 0.25f);
      const auto xs = x.read(), rs = residual.read(), ws = weight.read(), bs = bias.read();
      if (adds) expect_near(sum, [&](int64_t i) { return double(xs[i]) + rs[i]; });
      const auto ys = adds ? sum.read() : xs;
      double means[3] = {}, variances[3] = {};
      for (int64_t i = 0; i < 3 * cols; ++i) means[i / cols] += centred * double(ys[i]) / cols;
      const auto y = [&](int64_t i) { return ys[i] - means[i / cols]; };
      for (int64_t i = 0; i < 3 * cols; ++i) variances[i / cols] += y(i) * y(i) / cols;
      expect_near(out, [&](int64_t i) {
        return y(i) / std::sqrt(variances[i / cols] + 0.25) * (gemma + double(ws[i % cols])) +
               centred * bs[i % cols];
      });
    }
}

TEST_P(Ops, Rope) {
  for (const int64_t size : {6, 128}) {
    const Array q = random({2, 3, 5, size}), k = random({2, 1, 5, size});
    const Array cos = random({5, size}), sin = random({5, size});
    const Array q_out = blank(q.shape), k_out = blank(k.shape);
    rope(q, k, cos, sin, q_out, k_out);
    const auto cs = cos.read(), ss = sin.read();
    for (const auto& pair : {std::pair{&q, &q_out}, std::pair{&k, &k_out}})
      expect_near(*pair.second, [&, x = pair.first->read()](int64_t i) {
        const double other = i % size < size / 2 ? -x[i + size / 2] : x[i - size / 2];
        return double(x[i]) * cs[i % (5 * size)] + other * ss[i % (5 * size)];
      });
  }
}

TEST_P(Ops, CrossEntropy) {
  for (const int64_t classes : {77, 32000}) {
    const Array logits = random({4, classes}, 3), labels = support::make_ids(4, classes, device);
    const Array losses({4}, Dtype::fp32, device, NAN);
    const auto x = logits.read(), chosen = labels.read();
    cross_entropy(logits, labels, losses, int64_t(chosen[2]));
    expect_near(losses, [&](int64_t i) {
      double sum = 0;
      for (int64_t j = 0; j < classes; ++j) sum += std::exp(double(x[i * classes + j]));
      return i == 2 ? 0 : std::log(sum) - x[i * classes + int64_t(chosen[i])];
    });
    EXPECT_THROW(cross_entropy(logits, labels, labels), Error);
  }
}
