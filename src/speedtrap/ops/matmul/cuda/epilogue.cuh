// Applies an Epilogue to sums: one at a time, or to a whole accumulator in place.
#pragma once

#include "native/cuda/activation.cuh"
#include "native/cuda/wgmma.cuh"
#include "ops/matmul/cuda/gemm_args.h"

namespace speedtrap::cuda {

template <class Out>
using ActivationsFor = Activations<sizeof(Out) < 4>;

// Calls `body` with the activation as a function, so that the choice is made outside its loops.
template <class Out, class Body>
SPEEDTRAP_DEVICE void with_activation(int activation, Body&& body) {
  using A = ActivationsFor<Out>;
  switch (activation) {
    case kRelu: return body([](float x) { return A::relu(x); });
    case kGelu: return body([](float x) { return A::gelu(x); });
    case kGeluTanh: return body([](float x) { return A::gelu_tanh(x); });
    case kSilu: return body([](float x) { return A::silu(x); });
  }
}

// The same for a gated product.
template <class Out, class Body>
SPEEDTRAP_DEVICE void with_gate(int activation, Body&& body) {
  using A = ActivationsFor<Out>;
  if (activation == kGeluTanh) return body([](float x) { return A::gelu_tanh(x); });
  body([](float x) { return A::silu(x); });
}

// Replaces the left half of an accumulator by its activation times the right half.
template <class Out, int N, int Count>
SPEEDTRAP_DEVICE void apply_gate(int activation, Accumulator<N> (&sums)[Count]) {
  with_gate<Out>(activation, [&](auto activate) {
#pragma unroll
    for (int i = 0; i < Count * N / 4; ++i) {
      float* const gate = sums[i / (N / 4)].sums + i % (N / 4);
      *gate = activate(*gate) * gate[N / 4];
      asm volatile("" : "+f"(*gate));  // In place, or a build that keeps the input spills.
    }
  });
}

// The element of c at (row, col). `partner` is the sum n columns further on, if it is gated.
template <class Out>
SPEEDTRAP_DEVICE Out finish_element(const Epilogue& e, int row, int col, float sum, float partner) {
  if (e.gated) {
    with_gate<Out>(e.activation, [&](auto activate) { sum = activate(sum); });
    return Out(sum * partner);
  }
  if (e.row_scale)
    sum *= e.row_scale[row * int64_t{e.row_scale_stride}] *
           e.col_scale[col * int64_t{e.col_scale_stride}];
  if (e.bias) sum += float(static_cast<const Out*>(e.bias)[col]);
  with_activation<Out>(e.activation, [&](auto activate) { sum = activate(sum); });
  return Out(sum);
}

// One value for each of a tile's N columns, spread over a warp. Each thread needs a quarter of
// them, which would not fit in its registers beside the sums, so they are passed by shuffle.
template <int N>
struct ColumnValues {
  float values[ceil_div(N, 64)][2];

  template <class T>
  SPEEDTRAP_DEVICE void load(const T* from, int64_t stride, int first, int cols) {
#pragma unroll
    for (int i = 0; i < ceil_div(N, 64) * 2; ++i) {
      const int col = first + i / 2 * 64 + lane_index() * 2 + i % 2;
      values[i / 2][i % 2] = from && col < cols ? float(from[col * stride]) : 0.0f;
    }
  }

  // Calls visit(sum, its column's value, accumulator index, half) for each of a thread's sums.
  template <int Count, class Visit>
  SPEEDTRAP_DEVICE void apply(Accumulator<N> (&sums)[Count], Visit&& visit) const {
#pragma unroll
    for (int i = 0; i < N / 4; ++i) {
      const int group = i / 2, odd = i % 2;  // Eight columns make a group.
      const float value = __shfl_sync(~0u, values[group / 8][odd], group % 8 * 4 + lane_index() % 4);
#pragma unroll
      for (int j = 0; j < 2 * Count; ++j)
        visit(sums[j / 2].sums[group * 4 + j % 2 * 2 + odd], value, j / 2, j % 2);
    }
  }
};

// The part of an Epilogue that a build of the persistent kernel can do.
enum class Fusion { none, linear, scaled, gated };

// `fetch` runs before the tile's products, so that its loads have arrived when they are needed.
template <Fusion Kind, class Out, int N, int Count>
struct TileEpilogue {
  ColumnValues<N> columns;
  float row_scales[Count][2];

  // `row` is the warp's first; each further accumulator lies 64 rows lower.
  SPEEDTRAP_DEVICE void fetch(const Epilogue& e, int row, int col, int rows, int cols) {
    if constexpr (Kind == Fusion::linear) columns.load(static_cast<const Out*>(e.bias), 1, col, cols);
    if constexpr (Kind == Fusion::scaled) {
      columns.load(e.col_scale, e.col_scale_stride, col, cols);
#pragma unroll
      for (int j = 0; j < 2 * Count; ++j) {
        const int64_t mine = min(row + j / 2 * 64 + Accumulator<N>::row(j % 2 * 2), rows - 1);
        row_scales[j / 2][j % 2] = e.row_scale[mine * e.row_scale_stride];
      }
    }
  }

  SPEEDTRAP_DEVICE void scale_or_add_bias(Accumulator<N> (&sums)[Count]) const {
    if constexpr (Kind == Fusion::linear)
      columns.apply(sums, [](float& sum, float bias, int, int) { sum += bias; });
    if constexpr (Kind == Fusion::scaled)
      columns.apply(sums, [&](float& sum, float scale, int index, int half) {
        sum *= scale * row_scales[index][half];
      });
  }

  static SPEEDTRAP_DEVICE void activate(const Epilogue& e, Accumulator<N> (&sums)[Count]) {
    if constexpr (Kind == Fusion::gated) apply_gate<Out>(e.activation, sums);
    if constexpr (Kind == Fusion::linear)
      with_activation<Out>(e.activation, [&](auto activate) {
#pragma unroll
        for (int i = 0; i < Count * N / 2; ++i) {
          float& sum = sums[i / (N / 2)].sums[i % (N / 2)];
          sum = activate(sum);
        }
      });
  }
};

}  // namespace speedtrap::cuda
