// Three passes over a row while it is in cache: its maximum, the exponentials, their scaling.
#include <cmath>

#include "native/cpu/reduce.h"
#include "ops/rowwise/cpu.h"
#include "ops/softmax/args.h"

namespace speedtrap::cpu {
namespace {

// NaN may be passed over: it reaches every output through the sum.
template <class T>
SPEEDTRAP_INLINE float largest(const T* x, int64_t cols) {
  float most = -INFINITY;
#pragma omp simd reduction(max : most)
  for (int64_t i = 0; i < cols; ++i) most = float(x[i]) > most ? float(x[i]) : most;
  return most;
}

template <class T>
SPEEDTRAP_INLINE void softmax_row(const T* x, T* out, int64_t cols) {
  constexpr bool kKeep = std::is_same_v<T, float>;  // A narrower output would round them twice.
  const float most = largest(x, cols);
  const float scale = 1 / sum_of(cols, [=](int64_t i) {
    const float power = exp_of_negative(float(x[i]) - most);
    if constexpr (kKeep) out[i] = power;
    return power;
  });
#pragma omp simd
  for (int64_t i = 0; i < cols; ++i)
    out[i] = T(scale * (kKeep ? float(out[i]) : exp_of_negative(float(x[i]) - most)));
}

}  // namespace
}  // namespace speedtrap::cpu

SPEEDTRAP_KERNEL(const speedtrap::SoftmaxArgs* args) {
  return speedtrap::cpu::for_each_row(
      *args, [=](auto* x, auto* out) { speedtrap::cpu::softmax_row(x, out, args->cols); });
}
