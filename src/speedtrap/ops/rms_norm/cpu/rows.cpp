// Two passes over a row while it is in cache: its sum of squares, then its scaling.
#include "ops/rms_norm/args.h"
#include "ops/rowwise/cpu.h"

namespace {

template <class S, class T>
SPEEDTRAP_INLINE void normalise_row(const T* x, T* out, const speedtrap::RmsNormArgs& p) {
  const int64_t cols = p.rows.cols;
  const T* const weight = static_cast<const T*>(p.weight);
  const double squares = S::sum(cols, [=](int64_t i, auto count) {
    const auto values = S::load(x + i, count);
    return values * values;
  });
  const float scale = 1 / std::sqrt(squares / cols + p.eps);
  S::each(cols, [=](int64_t i, auto count) {
    const auto normal = S::load(x + i, count) * scale;
    S::store(out + i, count, weight ? normal * S::load(weight + i, count) : normal);
  });
}

}  // namespace

SPEEDTRAP_KERNEL(const speedtrap::RmsNormArgs* args) {
  return speedtrap::cpu::for_each_row(args->rows, [=](auto simd, auto* x, auto* out) {
    normalise_row<decltype(simd)>(x, out, *args);
  });
}
