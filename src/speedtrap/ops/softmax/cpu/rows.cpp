// Three passes over a row while it is in cache: its maximum, the exponentials, their scaling.
// NaN and +inf reach every result through the sum.
#include "ops/rowwise/cpu.h"
#include "ops/softmax/args.h"

namespace {

template <class S, class T>
SPEEDTRAP_INLINE void softmax_row(const T* x, T* out, int64_t cols) {
  constexpr bool kKeep = std::is_same_v<T, float>;  // A narrower output would round them twice.
  const float most = S::largest(x, cols);
  const auto powers = [=](int64_t i, auto count) {
    return S::exp_of_negative(S::load(x + i, count, -INFINITY) - most);
  };
  const float scale = 1 / S::sum(cols, [=](int64_t i, auto count) {
    const auto terms = powers(i, count);
    if constexpr (kKeep) S::store(out + i, count, terms);
    return terms;
  });
  S::each(cols, [=](int64_t i, auto count) {
    S::store(out + i, count, scale * (kKeep ? S::load(out + i, count) : powers(i, count)));
  });
}

}  // namespace

SPEEDTRAP_KERNEL(const speedtrap::SoftmaxArgs* args) {
  return speedtrap::cpu::for_each_row(*args, [=](auto simd, auto* x, auto* out) {
    softmax_row<decltype(simd)>(x, out, args->cols);
  });
}
