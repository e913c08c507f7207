#include "fixture.h"

TEST_P(Ops, AddAtAnyLengthAndAlignment) {
  for (const int64_t count : {0, 1, 7, 4096, 100003})
    for (const int64_t offset : {0, 1}) {
      const Array a = random({count}, 1, offset), b = random({count}), out = blank({count});
      add(a, b, out);
      const auto x = a.read(), y = b.read();
      expect_near(out, [&](int64_t i) { return x[i] + y[i]; }, 0.01);
    }
}

TEST_P(Ops, AddInPlace) {
  const Array a = random({3, 1000}), b = random({1000});
  const auto x = a.read(), y = b.read();
  add(a, b, a);
  expect_near(a, [&](int64_t i) { return x[i] + y[i % 1000]; }, 0.01);
}

TEST_P(Ops, MulBroadcastsAndFollowsStrides) {
  const Array a = random({4, 1, 1}), b = random({7, 5}), out = blank({4, 5, 7});
  mul(a, b.transposed(), out);
  const auto x = a.read(), y = b.read();
  expect_near(out, [&](int64_t i) { return x[i / 35] * y[i % 7 * 5 + i / 7 % 5]; }, 0.01);
}

TEST_P(Ops, MulOfScalars) {
  const Array a = random({}), b = random({}), out = blank({});
  mul(a, b, out);
  expect_near(out, [&](int64_t) { return a.read()[0] * b.read()[0]; }, 0.01);
}
