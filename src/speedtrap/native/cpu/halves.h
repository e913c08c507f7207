// Converts `Lanes` fp16 values at a time, by one instruction where the instruction set has it.
#pragma once

#include "native/cpu/element.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

namespace speedtrap::cpu {

template <int Lanes>
struct Halves {
  static void widen(const Fp16* from, float* to) {
    for (int i = 0; i < Lanes; ++i) to[i] = float(from[i]);
  }
  static void narrow(const float* from, Fp16* to) {
    for (int i = 0; i < Lanes; ++i) to[i] = Fp16(from[i]);
  }
};

#ifdef __x86_64__
template <>
struct Halves<8> {
  __attribute__((target("f16c"))) static void widen(const Fp16* from, float* to) {
    _mm256_storeu_ps(to, _mm256_cvtph_ps(_mm_loadu_si128(reinterpret_cast<const __m128i*>(from))));
  }
  __attribute__((target("f16c"))) static void narrow(const float* from, Fp16* to) {
    _mm_storeu_si128(reinterpret_cast<__m128i*>(to), _mm256_cvtps_ph(_mm256_loadu_ps(from), 0));
  }
};

template <>
struct Halves<16> {
  __attribute__((target("avx512f"))) static void widen(const Fp16* from, float* to) {
    const __m256i halves = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(from));
    _mm512_storeu_ps(to, _mm512_maskz_cvtph_ps(0xffff, halves));
  }
  __attribute__((target("avx512f"))) static void narrow(const float* from, Fp16* to) {
    const __m256i halves = _mm512_maskz_cvtps_ph(0xffff, _mm512_loadu_ps(from), 0);
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(to), halves);
  }
};
#endif

}  // namespace speedtrap::cpu
