// Each layer is a sum of products over x and hidden where they lie, so nothing is concatenated.
// A small batch takes dot products, which read the weights once; a large one the blocked matmul.
#include <cmath>

#include "native/cpu/parallel.h"
#include "native/cpu/simd.h"
#include "ops/matmul/cpu/blocked.h"
#include "ops/rnn_cell/args.h"

namespace speedtrap::cpu {
namespace {

constexpr int64_t kMostDotRows = 12;

// One operand and the columns of the weight that it meets.
template <class T>
struct Part {
  const T *x, *weight;
  int64_t x_stride, depth;
};

// out = activation(the sum over parts of x @ weight^T, plus bias)
template <class T>
struct Layer {
  Part<T> parts[2];
  int64_t weight_stride, batch, units;
  const T* bias;
  T* out;
  bool tanh;

  void finish(int64_t row, int64_t unit, float sum) const {
    if (bias) sum += float(bias[unit]);
    out[row * units + unit] = T(tanh ? std::tanh(sum) : sum);
  }
};

template <class Isa, class T>
int by_dots(const Layer<T>& layer, int threads) {
  using S = Simd<Isa::lanes>;
  const int64_t work = layer.batch * (layer.parts[0].depth + layer.parts[1].depth) / 4;
  share_range(layer.units, work, threads, [&](int64_t first, int64_t end) {
    Isa::run([&] {
      for (int64_t unit = first; unit < end; ++unit)
        for (int64_t row = 0; row < layer.batch; ++row) {
          double sum = 0;
          for (const Part<T>& part : layer.parts) {
            const T *x = part.x + row * part.x_stride,
                    *w = part.weight + unit * layer.weight_stride;
            sum += S::sum(part.depth, [=](int64_t k, auto count) {
              return S::load(x + k, count) * S::load(w + k, count);
            });
          }
          layer.finish(row, unit, sum);
        }
    });
  });
  return kOk;
}

template <class Isa, class T>
int by_slabs(const Layer<T>& layer, int threads) {
  using namespace gemm;
  const auto product = [&](const Part<T>& part) {
    const Matrix a{const_cast<T*>(part.x), part.x_stride, 1, 0};
    const Matrix b{const_cast<T*>(part.weight), 1, layer.weight_stride, 0};
    return MatmulArgs{a, b, {}, layer.batch, layer.units, part.depth, 1, 0, threads, nullptr};
  };
  const bool both = layer.parts[1].depth > 0;
  for (int64_t top = 0; top < layer.batch; top += kSlabEdge)
    for (int64_t left = 0; left < layer.units; left += kSlabEdge) {
      const Slab slab{top, left, std::min(kSlabEdge, layer.batch - top),
                      std::min(kSlabEdge, layer.units - left)};
      const Sums sums{scratch<kSums>(slab.rows * slab.cols), slab.cols};
      const Sums others{both ? scratch<kOther>(slab.rows * slab.cols) : nullptr, slab.cols};
      if (both)
        if (int status = sum_slab<Isa, T>(product(layer.parts[1]), slab, others, [](auto...) {}))
          return status;
      const auto finish = [&](int64_t i, int64_t first, int64_t end) {
        for (int64_t j = first, at = i * slab.cols + first; j < end; ++j, ++at)
          layer.finish(top + i, left + j, sums.data[at] + (both ? others.data[at] : 0.0f));
      };
      if (int status = sum_slab<Isa, T>(product(layer.parts[0]), slab, sums, finish)) return status;
    }
  return kOk;
}

template <class Isa, class T>
int run_cell(const RnnCellArgs& p) {
  const auto typed = [](const void* data) { return static_cast<const T*>(data); };
  const Part<T> x{typed(p.x), typed(p.i2h_weight), p.x_stride, p.input_size};
  const Part<T> old{typed(p.hidden), x.weight + p.input_size, p.hidden_stride, p.hidden_size};
  const Part<T> state{typed(p.new_hidden), typed(p.h2o_weight), p.hidden_size, p.hidden_size};
  const Layer<T> layers[] = {{{old, x},
                              p.i2h_stride,
                              p.batch,
                              p.hidden_size,
                              typed(p.i2h_bias),
                              static_cast<T*>(p.new_hidden),
                              true},
                             {{state, {state.x, state.weight, 0, 0}},
                              p.h2o_stride,
                              p.batch,
                              p.output_size,
                              typed(p.h2o_bias),
                              static_cast<T*>(p.output),
                              false}};
  for (const Layer<T>& layer : layers) {
    const bool small = p.batch <= kMostDotRows || p.hidden_size == 0;
    if (int status = small ? by_dots<Isa>(layer, p.threads) : by_slabs<Isa>(layer, p.threads))
      return status;
  }
  return kOk;
}

}  // namespace
}  // namespace speedtrap::cpu

SPEEDTRAP_KERNEL(const speedtrap::RnnCellArgs* args) {
  using namespace speedtrap::cpu;
  return with_element(args->dtype, [&](auto element) {
    return with_widest_isa(
        [&](auto isa) { return run_cell<decltype(isa), decltype(element)>(*args); });
  });
}
