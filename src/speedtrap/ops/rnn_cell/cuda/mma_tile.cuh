// 16 units x 8 rows of a layer on tensor cores, straight from global memory. The warps of a block
// share the depth. A sum does not care about the order of its terms, so each lane's sixteen bytes
// serve as its fragments just as they lie: nothing is staged or shuffled.
#pragma once

#include <algorithm>

#include "native/cuda/vector.cuh"
#include "native/cuda/warp.cuh"
#include "ops/rnn_cell/cuda/layer.cuh"

namespace speedtrap::rnn {

constexpr int kUnits = 16, kRows = 8, kMostWarps = 20;
constexpr int kStepsInFlight = 4;  // A step is the four vectors of a row that a warp loads at once.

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

template <class T>
bool is_aligned(const Layer<T>& layer) {
  const int64_t sizes = layer.left_stride | layer.right_stride | layer.weight_stride;
  return aligned16(layer.left, layer.right, layer.weight) &&
         (sizes | layer.left_depth | layer.depth) % Vector<T>::kSize == 0;
}

// Enough to have a whole tile in flight, and at least one thread for each of its outputs.
template <class T>
int threads_for(const Layer<T>& layer, int most_warps = kMostWarps) {
  const int wanted = ceil_div(layer.depth, 4 * Vector<T>::kSize * kStepsInFlight);
  return 32 * std::clamp(wanted, kUnits * kRows / 32, most_warps);
}

// Asks L2 for the start of a tile's weights. It reads no value, so it may precede their writer.
template <class T>
SPEEDTRAP_DEVICE void prefetch_tile(const Layer<T>& layer, int first_unit) {
  const int unit = first_unit + threadIdx.x % kUnits, k = threadIdx.x / kUnits * (128 / sizeof(T));
  if (unit >= layer.units || k >= layer.depth) return;
  asm volatile("prefetch.global.L2 [%0];" ::"l"(layer.weights(unit) + k));
  if (k == 0 && layer.bias) asm volatile("prefetch.global.L2 [%0];" ::"l"(layer.bias + unit));
}

// By a whole block. It may be called again only after a barrier.
template <bool Aligned, class T>
SPEEDTRAP_DEVICE void compute_tile(const Layer<T>& layer, int64_t first_row, int first_unit) {
  using V = Vector<T>;
  constexpr int kPitch = kUnits + 4;  // Spreads a warp's sums over all banks.
  constexpr int kInFlight = Aligned ? kStepsInFlight : 1;
  __shared__ float parts[kMostWarps][kRows][kPitch];
  const int warp = threadIdx.x / 32, warps = blockDim.x / 32;
  const int line = lane_index() / 4, quarter = lane_index() % 4;

  // Lines beyond the edge repeat the last one, and are not written.
  const int64_t row = min(first_row + line, layer.batch - 1);
  const T* const top = layer.weights(min(first_unit + line, layer.units - 1));
  const T* const bottom = layer.weights(min(first_unit + line + 8, layer.units - 1));
  const auto load = [&](int k, auto address) {
    if constexpr (!Aligned)
      return V::gather([&](int i) { return k + i < layer.depth ? *address(k + i) : T{}; });
    V v = {};
    if (k < layer.depth) v = V::load(address(k));
    return v;
  };
  const int own_unit = first_unit + threadIdx.x % kUnits, own_row = threadIdx.x / kUnits;
  const bool writes =
      own_row < kRows && first_row + own_row < layer.batch && own_unit < layer.units;
  const T bias = writes && layer.bias ? layer.bias[own_unit] : T{};

  const int step = 4 * V::kSize, pace = warps * step;
  float totals[4] = {};
  for (int start = warp * step; start < layer.depth; start += kInFlight * pace) {
    V tops[kInFlight], bottoms[kInFlight], inputs[kInFlight];
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      const int k = start + i * pace + quarter * V::kSize;
      tops[i] = load(k, [&](int at) { return top + at; });
      bottoms[i] = load(k, [&](int at) { return bottom + at; });
      inputs[i] = load(k, [&](int at) { return layer.input(row, at); });
    }
    float sums[4] = {}, small[2][4] = {};
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      if (i && start + i * pace >= layer.depth) break;
      multiply(sums, tops[i], bottoms[i], inputs[i]);
      if constexpr (std::is_same_v<T, fp32>) {
        const V top_rest = remainder_of(tops[i]), bottom_rest = remainder_of(bottoms[i]);
        const V input_rest = remainder_of(inputs[i]);
        multiply(small[0], tops[i], bottoms[i], input_rest);
        multiply(small[1], top_rest, bottom_rest, inputs[i]);
        multiply(small[1], top_rest, bottom_rest, input_rest);
      }
    }
    // Tensor cores truncate as they add, so long sums are kept outside them. The remainder of an
    // infinity is NaN, and must not reach the result.
#pragma unroll
    for (int i = 0; i < 4; ++i)
      totals[i] += isfinite(sums[i]) ? sums[i] + (small[0][i] + small[1][i]) : sums[i];
  }

#pragma unroll
  for (int i = 0; i < 4; ++i) parts[warp][2 * quarter + i % 2][line + i / 2 * 8] = totals[i];
  __syncthreads();
  if (!writes) return;
  float sum = 0;
#pragma unroll
  for (int i = 0; i < kMostWarps; ++i)
    if (i < warps) sum += parts[i][own_row][threadIdx.x % kUnits];
  layer.write(first_row + own_row, own_unit, sum + float(bias));
}

}  // namespace speedtrap::rnn
