// 16-bit floats for the CPU. They convert to and from float, rounding to nearest even.
#pragma once

#include <cstdint>
#include <cstring>

#include "native/abi.h"

namespace speedtrap::cpu {

template <class To, class From>
inline To bit_cast(From from) {
  To to;
  std::memcpy(&to, &from, sizeof to);
  return to;
}

struct Bf16 {
  uint16_t bits;

  Bf16() = default;
  explicit Bf16(float value) {
    const uint32_t wide = bit_cast<uint32_t>(value);
    bits = value != value ? 0x7fc0 : (wide + 0x7fff + (wide >> 16 & 1)) >> 16;
  }
  explicit operator float() const { return bit_cast<float>(uint32_t{bits} << 16); }
};

struct Fp16 {
  uint16_t bits;

  Fp16() = default;
  explicit Fp16(float value) {
    const uint32_t wide = bit_cast<uint32_t>(value), size = wide & 0x7fffffff;
    // Floats near 0.5 are 2^-24 apart, as subnormal halves are, so this addition rounds for us.
    const uint32_t subnormal = bit_cast<uint32_t>(bit_cast<float>(size) + 0.5f) - 0x3f000000;
    const uint32_t normal = (size - kRebias + 0xfff + (size >> 13 & 1)) >> 13;
    const uint32_t beyond = size > 0x7f800000 ? 0x7e00 : 0x7c00;
    bits = (wide >> 16 & 0x8000) |
           (size >= 0x47800000 ? beyond : size < 0x38800000 ? subnormal : normal);
  }
  explicit operator float() const {
    const uint32_t size = bits & 0x7fff;
    const uint32_t subnormal = bit_cast<uint32_t>(static_cast<int32_t>(size) * 0x1p-24f);
    const uint32_t normal = (size << 13) + (size >= 0x7c00 ? 2 * kRebias : kRebias);
    return bit_cast<float>((bits & 0x8000u) << 16 | (size < 0x400 ? subnormal : normal));
  }

 private:
  static constexpr uint32_t kRebias = (127 - 15) << 23;
};

// Calls `body` with a value of the element type, and returns its status.
template <class Body>
int with_element(int32_t dtype, Body&& body) {
  switch (dtype) {
    case kFp32: return body(float{});
    case kFp16: return body(Fp16{});
    case kBf16: return body(Bf16{});
    default: return kUnsupported;
  }
}

}  // namespace speedtrap::cpu
