// rms_norm with one read: a row waits in registers for its sum of squares.
#include "ops/rms_norm/cuda/settings.h"
#include "ops/rowwise/cuda.cuh"

namespace speedtrap::cuda {

// A summary is a sum of squares, in its first half.
struct RmsNorm : RmsNormSettings {
  static constexpr bool kWeighted = true, kHasTerms = false;

  static SPEEDTRAP_DEVICE float padding() { return 0; }
  static SPEEDTRAP_DEVICE float2 empty() { return {}; }

  template <class T, int Count, class Terms>
  static SPEEDTRAP_DEVICE float2 summarise(const Vector<T> (&held)[Count], Terms&) {
    constexpr int kSize = Vector<T>::kSize;
    float sums[4] = {};
#pragma unroll
    for (int i = 0; i < kSize * Count; ++i) {
      const float x = held[i / kSize][i % kSize];
      sums[i % 4] = fmaf(x, x, sums[i % 4]);
    }
    return {(sums[0] + sums[1]) + (sums[2] + sums[3])};
  }

  static SPEEDTRAP_DEVICE float2 merge(float2 a, float2 b) { return {a.x + b.x}; }

  static SPEEDTRAP_DEVICE float2 across(float2 own, int width) { return {sum_lanes(own.x, width)}; }

  SPEEDTRAP_DEVICE auto finish(float2 row) const {
    return [scale = rsqrtf(row.x * per_column + eps)](float x) { return x * scale; };
  }
};

SPEEDTRAP_ROW_KERNELS(RmsNorm)

}  // namespace speedtrap::cuda
