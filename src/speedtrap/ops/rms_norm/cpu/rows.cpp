// Two passes over a row while it is in cache: its sum of squares, then its scaling.
#include <cmath>

#include "native/cpu/reduce.h"
#include "ops/rms_norm/args.h"
#include "ops/rowwise/cpu.h"

namespace speedtrap::cpu {
namespace {

template <class T>
SPEEDTRAP_INLINE void normalise_row(const T* x, T* out, const RmsNormArgs& p) {
  const int64_t cols = p.rows.cols;
  const T* const weight = static_cast<const T*>(p.weight);
  const double squares = sum_of(cols, [=](int64_t i) { return float(x[i]) * float(x[i]); });
  const float scale = 1 / std::sqrt(squares / cols + p.eps);
  if (weight) {
#pragma omp simd
    for (int64_t i = 0; i < cols; ++i) out[i] = T(float(x[i]) * scale * float(weight[i]));
  } else {
#pragma omp simd
    for (int64_t i = 0; i < cols; ++i) out[i] = T(float(x[i]) * scale);
  }
}

}  // namespace
}  // namespace speedtrap::cpu

SPEEDTRAP_KERNEL(const speedtrap::RmsNormArgs* args) {
  return speedtrap::cpu::for_each_row(
      args->rows, [=](auto* x, auto* out) { speedtrap::cpu::normalise_row(x, out, *args); });
}
