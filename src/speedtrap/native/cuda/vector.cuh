// Sixteen bytes of elements in four registers: the unit in which memory-bound kernels move data.
#pragma once

#include "native/cuda/element.cuh"

namespace speedtrap::cuda {

template <class T>
struct Vector {
  static constexpr int kSize = kVectorSize<T>;
  uint32_t words[4];

  SPEEDTRAP_DEVICE float operator[](int i) const {
    if constexpr (kSize == 4) {
      return __uint_as_float(words[i]);
    } else if constexpr (std::is_same_v<T, bf16>) {
      return __uint_as_float(i % 2 ? words[i / 2] & 0xffff0000 : words[i / 2] << 16);
    } else {
      return __half2float(__ushort_as_half(words[i / 2] >> i % 2 * 16));
    }
  }

  // Element i is the float `value(i)`, rounded.
  template <class Value>
  static SPEEDTRAP_DEVICE Vector from(Value value) {
    Vector v;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      if constexpr (kSize == 4)
        v.words[i] = __float_as_uint(value(i));
      else
        v.words[i] = pack_pair<T>(value(2 * i), value(2 * i + 1));
    }
    return v;
  }

  static SPEEDTRAP_DEVICE Vector of(float value) {
    return from([=](int) { return value; });
  }

  // Element i is the T `element(i)`, bit for bit.
  template <class Element>
  static SPEEDTRAP_DEVICE Vector gather(Element element) {
    Vector v;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      if constexpr (kSize == 4)
        v.words[i] = __float_as_uint(element(i));
      else
        v.words[i] = bits(element(2 * i)) | bits(element(2 * i + 1)) << 16;
    }
    return v;
  }

  // From an aligned address in global memory. Hints to bypass L1 cost 2% of the bandwidth.
  static SPEEDTRAP_DEVICE Vector load(const T* from) {
    Vector v;
    asm volatile("ld.global.v4.b32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(v.words[0]), "=r"(v.words[1]), "=r"(v.words[2]), "=r"(v.words[3])
                 : "l"(from));
    return v;
  }

  // Whether [begin, end) covers a vector at that address, and one instruction can move it.
  static SPEEDTRAP_DEVICE bool is_whole(const T* at, int begin, int end) {
    return begin <= 0 && end >= kSize && aligned16(at);
  }

  // From any address. Only elements in [begin, end) are read, and the rest become `padding`.
  static SPEEDTRAP_DEVICE Vector load(const T* from, int begin, int end, float padding) {
    if (is_whole(from, begin, end)) return load(from);
    if (end <= 0) return of(padding);
    return gather([=](int i) { return i >= begin && i < end ? from[i] : T(padding); });
  }

  SPEEDTRAP_DEVICE void store(T* to) const {
    asm volatile("st.global.v4.b32 [%0], {%1, %2, %3, %4};" ::"l"(to), "r"(words[0]),
                 "r"(words[1]), "r"(words[2]), "r"(words[3]));
  }

  // To any address, and only the elements in [begin, end).
  SPEEDTRAP_DEVICE void store(T* to, int begin, int end) const {
    if (is_whole(to, begin, end)) return store(to);
    if (end <= 0) return;
#pragma unroll
    for (int i = 0; i < kSize; ++i)
      if (i >= begin && i < end) to[i] = T((*this)[i]);
  }

  // The same values, given a `zero` that the compiler cannot see through. It then unpacks them
  // anew, rather than keep twice the registers alive since it last did.
  SPEEDTRAP_DEVICE Vector afresh(uint32_t zero) const {
    if constexpr (kSize == 4) return *this;
    return {{words[0] + zero, words[1] + zero, words[2] + zero, words[3] + zero}};
  }

 private:
  static SPEEDTRAP_DEVICE uint32_t bits(fp16 x) { return __half_as_ushort(x); }
  static SPEEDTRAP_DEVICE uint32_t bits(bf16 x) { return __bfloat16_as_ushort(x); }
};

}  // namespace speedtrap::cuda
