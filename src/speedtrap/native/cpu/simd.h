// Vectors of floats for code inside Isa<Lanes>::run: loads and stores of any element type, sums and
// exponentials. Choices are made with sign bits: GCC splits a comparison of vectors into scalars
// in a function that was not itself compiled for their width.
#pragma once

#include <algorithm>
#include <cmath>

#include "native/cpu/halves.h"
#include "native/cpu/isa.h"

// It warns of how vectors are passed, but none passes between functions of different targets.
#pragma GCC diagnostic ignored "-Wpsabi"

namespace speedtrap::cpu {

template <class T, int Lanes>
struct LanesOf {
  typedef T type __attribute__((vector_size(sizeof(T) * Lanes)));
};

template <int Lanes>
struct Simd {
  using Floats = typename LanesOf<float, Lanes>::type;
  using Ints = typename LanesOf<int32_t, Lanes>::type;
  using Words = typename LanesOf<uint32_t, Lanes>::type;
  using Shorts = typename LanesOf<uint16_t, Lanes>::type;
  struct Whole {};  // Stands for a count of `Lanes`.

  static SPEEDTRAP_INLINE Floats all(float value) { return value - Floats{}; }

  template <class T>
  static SPEEDTRAP_INLINE Floats load(const T* from, Whole, float = 0) {
    Floats v;
    if constexpr (std::is_same_v<T, float>) {
      std::memcpy(&v, from, sizeof v);
    } else if constexpr (std::is_same_v<T, Bf16>) {
      Shorts bits;
      std::memcpy(&bits, from, sizeof bits);
      v = Floats(__builtin_convertvector(bits, Words) << 16);
    } else {
      Halves<Lanes>::widen(from, reinterpret_cast<float*>(&v));
    }
    return v;
  }

  template <class T>
  static SPEEDTRAP_INLINE Floats load(const T* from, int count, float padding = 0) {
    T some[Lanes];
    std::fill_n(some, Lanes, T(padding));
    std::copy_n(from, count, some);
    return load(some, Whole{});
  }

  template <class T>
  static SPEEDTRAP_INLINE void store(T* to, Whole, const Floats& v) {
    if constexpr (std::is_same_v<T, float>) {
      std::memcpy(to, &v, sizeof v);
    } else if constexpr (std::is_same_v<T, Bf16>) {
      const Words wide = Words(v), nan = Words(nan_lanes(v));
      const Words rounded = (wide + 0x7fff + (wide >> 16 & 1)) >> 16;
      const Shorts bits = __builtin_convertvector((rounded & ~nan) | (nan & 0x7fc0), Shorts);
      std::memcpy(static_cast<void*>(to), &bits, sizeof bits);
    } else {
      Halves<Lanes>::narrow(reinterpret_cast<const float*>(&v), to);
    }
  }

  template <class T>
  static SPEEDTRAP_INLINE void store(T* to, int count, const Floats& v) {
    T some[Lanes];
    store(some, Whole{}, v);
    std::copy_n(some, count, to);
  }

  // Calls `body(first, count)` for each vector of [0, size). Only the last count is not `Whole`.
  template <class Body>
  static SPEEDTRAP_INLINE void each(int64_t size, Body body) {
    int64_t first = 0;
    for (; first + Lanes <= size; first += Lanes) body(first, Whole{});
    if (first < size) body(first, int(size - first));
  }

  // The sum over all lanes of `term(first, count)`, called as by `each`. Short runs are added in
  // fp32 and their totals in fp64, so that the error does not grow with the size.
  template <class Term>
  static SPEEDTRAP_INLINE double sum(int64_t size, Term term) {
    constexpr int64_t kRun = 64 * Lanes;
    double total = 0;
    for (int64_t run = 0; run < size; run += kRun) {
      Floats sums = {}, others = {};  // They take turns, so that two additions are under way.
      each(std::min(kRun, size - run), [&](int64_t first, auto count) {
        const Floats next = others + term(run + first, count);
        others = sums, sums = next;
      });
      total += fold(sums + others, [](float a, float b) { return a + b; });
    }
    return total;
  }

  // A NaN may or may not win.
  template <class T>
  static SPEEDTRAP_INLINE float largest(const T* x, int64_t size) {
    Floats most = all(-INFINITY), second = most, third = most, fourth = most;
    each(size, [&](int64_t first, auto count) {
      const Floats next = larger(fourth, load(x + first, count, -INFINITY));
      fourth = third, third = second, second = most, most = next;
    });
    return fold(larger(larger(most, second), larger(third, fourth)),
                [](float a, float b) { return std::max(a, b); });
  }

  // e^x for x <= 0, to a few ulp; 0 where that is below the normal floats. NaN stays NaN.
  static SPEEDTRAP_INLINE Floats exp_of_negative(const Floats& x) {
    constexpr float kRounder = 0x1.8p23f;  // Adding it leaves a whole number in the low bits.
    const Floats rounded = x * 1.44269504f + kRounder, whole = rounded - kRounder;
    const Floats r = x - whole * 0.693359375f + whole * 2.12194440e-4f;  // ln 2, in two parts.
    const Floats high = ((r * (1.0f / 5040) + 1.0f / 720) * r + 1.0f / 120) * r + 1.0f / 24;
    const Floats series = (((high * r + 1.0f / 6) * r + 0.5f) * r + 1.0f) * r + 1.0f;
    const Floats result = series * Floats((Words(rounded) + 127) << 23);
    return Floats(Ints(result) & (~(Ints(x + 87.3f) >> 31) | nan_lanes(x)));
  }

 private:
  static SPEEDTRAP_INLINE Ints nan_lanes(const Floats& v) {
    return (0x7f800000 - (Ints(v) & 0x7fffffff)) >> 31;
  }

  static SPEEDTRAP_INLINE Floats larger(const Floats& a, const Floats& b) {
    const Ints take_b = Ints(a - b) >> 31;
    return Floats((Ints(a) & ~take_b) | (Ints(b) & take_b));
  }

  template <class Combine>
  static SPEEDTRAP_INLINE float fold(const Floats& v, Combine combine) {
    float lanes[Lanes];
    std::memcpy(lanes, &v, sizeof v);
#pragma GCC unroll 4
    for (int width = Lanes / 2; width > 0; width /= 2)
      for (int i = 0; i < width; ++i) lanes[i] = combine(lanes[i], lanes[i + width]);
    return lanes[0];
  }
};

}  // namespace speedtrap::cpu
