// The softmax of a row of scores that arrives block by block.
#pragma once

#include <cmath>

#include "native/cuda/wgmma.cuh"
#include "ops/attention/args.h"

namespace speedtrap::flash {

using namespace cuda;

constexpr float kLog2E = 1.4426950408889634f;

SPEEDTRAP_DEVICE float fast_exp2(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

// What turns q . k into the exponent of 2 that is its weight.
template <bool Capped>
struct Scaling {
  const AttentionArgs& call;

  SPEEDTRAP_DEVICE float factor() const { return (Capped ? call.softcap : call.scale) * kLog2E; }

  // To be followed by `factor`. The hardware's own tanh keeps 11 bits, too few under a cap of 50.
  template <int N>
  SPEEDTRAP_DEVICE void cap(Accumulator<N>& scores) const {
    if constexpr (Capped) {
      const float inner = __fdividef(2 * kLog2E * call.scale, call.softcap);
#pragma unroll
      for (int i = 0; i < N / 2; ++i)
        scores.sums[i] = 1 - __fdividef(2, fast_exp2(scores.sums[i] * inner) + 1);
    }
  }
};

// For the two rows that a thread holds, with the three other lanes of its quad.
//
// Weights are taken relative to a score of the row that need not be its largest. That reference
// moves only when a score passes it by a factor of 2^8 in weight, so that after the first block
// the sums of the output hardly ever need rescaling.
class OnlineSoftmax {
 public:
  struct Factors {
    float of_row[2];
  };

  // Replaces scores by their weights. Returns whether some row of the warp has a new reference;
  // what was summed under the old ones must then be multiplied by `factors`.
  template <bool First, int N>
  SPEEDTRAP_DEVICE bool add(Accumulator<N>& scores, float scale, Factors& factors) {
    const float margin = __fdividef(8, scale);
    const bool moves = First || __any_sync(~0u, may_pass(scores, margin));
    if (moves) move_references<First>(scores, scale, margin, factors);
    const float offsets[] = {offset(0, scale), offset(1, scale)};
#pragma unroll
    for (int i = 0; i < N / 2; ++i) {
      scores.sums[i] = fast_exp2(fmaf(scores.sums[i], scale, offsets[i / 2 % 2]));
      float& sum = sums_[i / 2 % 2];
      sum = First && (i == 0 || i == 2) ? scores.sums[i] : sum + scores.sums[i];
    }
    return moves;
  }

  SPEEDTRAP_DEVICE void clear() {
    references_[0] = references_[1] = -INFINITY, sums_[0] = sums_[1] = 0;
  }

  // After the last block: what normalises each row, and the log2 of its sum of exponentials. A
  // row with no key gets 0 and -inf.
  SPEEDTRAP_DEVICE void finish(float scale, Factors& factors, float (&logs)[2]) const {
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      float sum = sums_[row];
      sum += __shfl_xor_sync(~0u, sum, 1), sum += __shfl_xor_sync(~0u, sum, 2);
      factors.of_row[row] = sum == 0 ? 0 : __fdividef(1, sum);
      logs[row] = __log2f(sum) - offset(row, scale);
    }
  }

 private:
  SPEEDTRAP_DEVICE float offset(int row, float scale) const {
    return references_[row] == -INFINITY ? 0 : -references_[row] * scale;
  }

  // Floats that are not negative order as integers do, and integers have a maximum of three.
  template <int N>
  SPEEDTRAP_DEVICE bool may_pass(const Accumulator<N>& scores, float margin) const {
    bool may = false;
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      const int limit = __float_as_int(references_[row] + margin);
      int largest = 0;
#pragma unroll
      for (int i = 0; i < N / 2; i += 4)
        largest = __vimax3_s32(largest, __float_as_int(scores.sums[i + 2 * row]),
                               __float_as_int(scores.sums[i + 2 * row + 1]));
      may |= largest > limit;
    }
    return may;
  }

  template <bool First, int N>
  SPEEDTRAP_DEVICE void move_references(const Accumulator<N>& scores, float scale, float margin,
                                        Factors& factors) {
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      float largest = -INFINITY;
#pragma unroll
      for (int i = 0; i < N / 2; i += 4)
        largest = fmaxf(fmaxf(largest, scores.sums[i + 2 * row]), scores.sums[i + 2 * row + 1]);
      largest = fmaxf(largest, __shfl_xor_sync(~0u, largest, 1));
      largest = fmaxf(largest, __shfl_xor_sync(~0u, largest, 2));
      if constexpr (First) {
        references_[row] = largest;
      } else {
        const bool had_none = references_[row] == -INFINITY;
        const float old_offset = offset(row, scale);
        if (largest > references_[row] + margin) references_[row] = largest;
        // Not fused: it must be exactly 1 for a row that is here only because another has moved.
        factors.of_row[row] = had_none ? 1 : fast_exp2(__fsub_rn(offset(row, scale), old_offset));
        sums_[row] *= factors.of_row[row];
      }
    }
  }

  float references_[2], sums_[2];
};

template <int N>
SPEEDTRAP_DEVICE void scale_rows(Accumulator<N>& x, const OnlineSoftmax::Factors& factors) {
#pragma unroll
  for (int i = 0; i < N / 2; ++i) x.sums[i] *= factors.of_row[i / 2 % 2];
}

}  // namespace speedtrap::flash
