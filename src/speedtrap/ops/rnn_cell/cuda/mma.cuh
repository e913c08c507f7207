// The 16 x 8 tensor-core product of one warp, on vectors as they were loaded.
#pragma once

#include "native/cuda/vector.cuh"

namespace speedtrap::rnn {

using namespace cuda;

// sums += weights (16 x 32 bytes) @ inputs (32 bytes x 8). fp32 operands are cut to TF32.
template <class T>
SPEEDTRAP_DEVICE void mma(float (&sums)[4], const uint32_t* top, const uint32_t* bottom,
                          const uint32_t* inputs) {
#define SPEEDTRAP_MMA(FORM)                                        \
  asm("mma.sync.aligned." FORM                                     \
      ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "        \
      "{%0, %1, %2, %3};"                                          \
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3]) \
      : "r"(top[0]), "r"(bottom[0]), "r"(top[1]), "r"(bottom[1]), "r"(inputs[0]), "r"(inputs[1]))
  if constexpr (std::is_same_v<T, fp32>) SPEEDTRAP_MMA("m16n8k8.row.col.f32.tf32.tf32");
  if constexpr (std::is_same_v<T, fp16>) SPEEDTRAP_MMA("m16n8k16.row.col.f32.f16.f16");
  if constexpr (std::is_same_v<T, bf16>) SPEEDTRAP_MMA("m16n8k16.row.col.f32.bf16.bf16");
#undef SPEEDTRAP_MMA
}

template <class T>
SPEEDTRAP_DEVICE void multiply(float (&sums)[4], Vector<T> top, Vector<T> bottom,
                               Vector<T> inputs) {
  mma<T>(sums, top.words, bottom.words, inputs.words);
  mma<T>(sums, top.words + 2, bottom.words + 2, inputs.words + 2);
}

// What TF32 cuts off. With these the four products of two floats' parts have fp32's accuracy.
SPEEDTRAP_DEVICE Vector<fp32> remainder_of(Vector<fp32> v) {
  return Vector<fp32>::from([&](int i) { return v[i] - __uint_as_float(v.words[i] & 0xffffe000); });
}

}  // namespace speedtrap::rnn
