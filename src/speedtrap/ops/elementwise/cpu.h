// Applies a function of two floats to broadcast operands, on the CPU.
#pragma once

#include "native/cpu/element.h"
#include "native/cpu/isa.h"
#include "native/cpu/parallel.h"
#include "ops/elementwise/args.h"

namespace speedtrap::cpu {
namespace detail {

// The usual strides get loops of their own, which the compiler turns into vector code.
template <class T, class Function>
SPEEDTRAP_INLINE void map_line(T* out, const T* a, const T* b, int64_t count,
                               const BinaryArgs::Axis& axis, Function function) {
  const auto loop = [&](auto a_stride, auto b_stride) {
#pragma omp simd
    for (int64_t i = 0; i < count; ++i)
      out[i] = T(function(float(a[i * a_stride]), float(b[i * b_stride])));
  };
  const std::integral_constant<int64_t, 0> zero;
  const std::integral_constant<int64_t, 1> one;
  if (axis.a_stride == 1 && axis.b_stride == 1) return loop(one, one);
  if (axis.a_stride == 1 && axis.b_stride == 0) return loop(one, zero);
  if (axis.a_stride == 0 && axis.b_stride == 1) return loop(zero, one);
  loop(axis.a_stride, axis.b_stride);
}

template <class T, class Function>
SPEEDTRAP_INLINE void map_range(const BinaryArgs& p, int64_t first, int64_t end, Function function) {
  const BinaryArgs::Axis inner = p.dims ? p.axes[0] : BinaryArgs::Axis{p.count, 1, 1};
  for (int64_t at = first, count; at < end; at += count) {
    const int64_t column = at % inner.size;
    const T* a = static_cast<const T*>(p.a) + column * inner.a_stride;
    const T* b = static_cast<const T*>(p.b) + column * inner.b_stride;
    for (int64_t d = 1, rest = at / inner.size; d < p.dims; rest /= p.axes[d++].size) {
      a += rest % p.axes[d].size * p.axes[d].a_stride;
      b += rest % p.axes[d].size * p.axes[d].b_stride;
    }
    count = std::min(inner.size - column, end - at);
    map_line(static_cast<T*>(p.out) + at, a, b, count, inner, function);
  }
}

}  // namespace detail

template <class Function>
int map_binary(const BinaryArgs& p, Function function) {
  if (p.dims < 0 || p.dims > kMostDims) return kUnsupported;
  return with_element(p.dtype, [&](auto element) {
    return with_widest_isa([&](auto isa) -> int {
      share_range(p.count, 1, p.threads, [&](int64_t first, int64_t end) {
        isa.run([&] { detail::map_range<decltype(element)>(p, first, end, function); });
      });
      return kOk;
    });
  });
}

}  // namespace speedtrap::cpu
