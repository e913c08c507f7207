// The two layers of a cell, described alike, so that one kernel serves both.
#pragma once

#include "native/cuda/types.h"
#include "ops/rnn_cell/args.h"

namespace speedtrap::rnn {

using namespace cuda;

// out = activation([left, right] @ weight^T + bias). The two inputs stay where they are.
template <class T>
struct Layer {
  const T *left, *right, *weight, *bias;
  T* out;
  int64_t left_stride, right_stride, weight_stride;
  int64_t batch;
  int units, left_depth, depth;
  bool tanh;

  SPEEDTRAP_HOST_DEVICE int64_t outputs() const { return batch * units; }

#ifdef __CUDACC__
  SPEEDTRAP_DEVICE const T* input(int64_t row, int k) const {
    return k < left_depth ? left + row * left_stride + k
                          : right + row * right_stride + (k - left_depth);
  }
  SPEEDTRAP_DEVICE const T* weights(int unit) const { return weight + unit * weight_stride; }
  SPEEDTRAP_DEVICE float bias_of(int unit) const { return bias ? float(bias[unit]) : 0.0f; }

  // `sum` includes the bias.
  SPEEDTRAP_DEVICE void write(int64_t row, int unit, float sum) const {
    out[row * units + unit] = T(tanh ? tanhf(sum) : sum);
  }
#endif
};

constexpr int kBlock = 256;  // Threads, where a kernel has no reason for another number.

#ifndef __CUDACC_RTC__
// Calls `body(first, second)` with the layers in the cell's element type.
template <class Body>
int with_layers(const RnnCellArgs& p, Body&& body) {
  constexpr int64_t kMostWidth = 1 << 30;
  if (p.input_size + p.hidden_size > kMostWidth || p.output_size > kMostWidth) return kUnsupported;
  return with_element(p.dtype, [&](auto element) -> int {
    using T = decltype(element);
    const auto typed = [](const void* data) { return static_cast<T*>(const_cast<void*>(data)); };
    const int inputs = p.input_size, units = p.hidden_size, outputs = p.output_size;
    T* const state = typed(p.new_hidden);
    return body(Layer<T>{typed(p.x), typed(p.hidden), typed(p.i2h_weight), typed(p.i2h_bias), state,
                         p.x_stride, p.hidden_stride, p.i2h_stride, p.batch, units, inputs,
                         inputs + units, true},
                Layer<T>{state, state, typed(p.h2o_weight), typed(p.h2o_bias), typed(p.output),
                         units, units, p.h2o_stride, p.batch, outputs, units, units, false});
  });
}

// Calls `run(layer)` for each layer that has outputs, until one fails.
template <class T, class Run>
int run_each(const Layer<T>& first, const Layer<T>& second, Run&& run) {
  if (first.units) SPEEDTRAP_TRY(run(first));
  return second.units ? run(second) : kOk;
}
#endif

}  // namespace speedtrap::rnn
