// Applies a function of two floats to broadcast operands, on the CPU.
#pragma once

#include "native/cpu/parallel.h"
#include "native/cpu/simd.h"
#include "ops/elementwise/args.h"

namespace speedtrap::cpu {
namespace detail {

// Vectors serve where each operand is contiguous or one value.
template <class S, class T, class Function>
SPEEDTRAP_INLINE void map_line(T* out, const T* a, const T* b, int64_t size,
                               const BinaryArgs::Axis axis, Function function) {
  if (size < 4 || uint64_t(axis.a_stride | axis.b_stride) > 1) {
    for (int64_t i = 0; i < size; ++i)
      out[i] = T(function(float(a[i * axis.a_stride]), float(b[i * axis.b_stride])));
    return;
  }
  const auto one_a = S::all(float(*a)), one_b = S::all(float(*b));
  S::each(size, [&](int64_t i, auto count) {
    const auto of_a = axis.a_stride ? S::load(a + i, count) : one_a;
    const auto of_b = axis.b_stride ? S::load(b + i, count) : one_b;
    S::store(out + i, count, function(of_a, of_b));
  });
}

template <class S, class T, class Function>
SPEEDTRAP_INLINE void map_range(const BinaryArgs& p, int64_t first, int64_t end,
                                Function function) {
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
    map_line<S>(static_cast<T*>(p.out) + at, a, b, count, inner, function);
  }
}

}  // namespace detail

// `function` takes two floats, and also two vectors of them.
template <class Function>
int map_binary(const BinaryArgs& p, Function function) {
  if (p.dims < 0 || p.dims > kMostDims) return kUnsupported;
  return with_element(p.dtype, [&](auto element) {
    return with_widest_isa([&](auto isa) -> int {
      share_range(p.count, 1, p.threads, [&](int64_t first, int64_t end) {
        using S = Simd<decltype(isa)::lanes>;
        isa.run([&] { detail::map_range<S, decltype(element)>(p, first, end, function); });
      });
      return kOk;
    });
  });
}

}  // namespace speedtrap::cpu
