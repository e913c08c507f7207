// kernel.h on the GPU. A group is the threads along x of a block: a power of two up to 32, and then
// the block has several groups along y; or a multiple of 32.
#pragma once

#undef NDEBUG
#include <cassert>
#include <cfloat>

#include "native/cuda/activation.cuh"
#include "native/cuda/dependent_launch.cuh"
#include "native/cuda/vector.cuh"
#include "ops/row_group/pack.cuh"
#include "ops/row_group/plan.h"

namespace speedtrap::cuda {

// A thread takes `Width` columns at a time: a 16-byte vector, or one element. It keeps `Count` such
// vectors of a row in registers. With a Count of 0, a row may have any length, and each pass over
// it reads it again from the cache.
template <class T, int Width, int Count>
class RowGroup {
  static constexpr int kSlots = Count ? Count : 1;
  static constexpr bool kIsNarrow = sizeof(T) < 4;

 public:
  using Floats = Pack<Width>;

  struct At {
    int64_t first;
    int slot;  // Which of the thread's `Count` vectors it is.
  };

  struct View {
    T* data;

    SPEEDTRAP_DEVICE Floats operator[](At at) const {
      if (!data) return 0.0f;
      if constexpr (Width == 1)
        return float(data[at.first]);
      else
        return unpack(Vector<T>::load(data + at.first));
    }
    SPEEDTRAP_DEVICE void set(At at, const Floats& values) const {
      if constexpr (Width == 1)
        data[at.first] = T(values[0]);
      else
        pack(values).store(data + at.first);
    }
  };

  struct Held {
    Vector<T> vectors[kSlots];

    SPEEDTRAP_DEVICE Floats operator[](At at) const { return unpack(vectors[at.slot]); }
  };

  struct ColumnSums {
    const RowGroup& group;
    float* to;
    Floats held[kSlots];

    SPEEDTRAP_DEVICE void add(At at, const Floats& values) {
      if constexpr (Count)
        held[at.slot] = held[at.slot] + values;
      else
        store(at, Floats::from([&](int i) { return to[at.first + i]; }) + values);
    }
    SPEEDTRAP_DEVICE void finish() {
      if constexpr (Count) group.each([&](At at) { store(at, held[at.slot]); });
    }
    SPEEDTRAP_DEVICE void store(At at, const Floats& values) {
#pragma unroll
      for (int i = 0; i < Width; ++i) to[at.first + i] = values[i];
    }
  };

  struct ExpSum {
    float most, sum;
  };

  const int64_t index = int64_t{blockIdx.x} * blockDim.y + threadIdx.y;

  SPEEDTRAP_DEVICE explicit RowGroup(const RowGrid& grid) : grid_(grid) {}

  template <class Body>
  SPEEDTRAP_DEVICE void for_rows(Body body) const {
#pragma unroll 1
    for (int64_t i = index; i < grid_.rows; i += gpu_groups(grid_)) body(i);
  }

  template <class Body>
  SPEEDTRAP_DEVICE void each(Body body) const {
    const int first = threadIdx.x * Width, step = blockDim.x * Width;
    if constexpr (Count) {
#pragma unroll
      for (int slot = 0; slot < Count; ++slot)
        if (first + slot * step < int(grid_.cols)) body(At{first + slot * step, slot});
    } else {
#pragma unroll(Width == 1 ? 4 : 2)
      for (int64_t col = first; col < grid_.cols; col += step) body(At{col, 0});
    }
  }

  static SPEEDTRAP_DEVICE View row(const StridedRows& rows, int64_t i, int64_t first = 0) {
    return {rows.data ? static_cast<T*>(rows.data) + i * rows.stride + first : nullptr};
  }

  SPEEDTRAP_DEVICE auto hold(View view) const {
    if constexpr (Count) {
      Held held{};
      if (view.data)
        each([&](At at) { held.vectors[at.slot] = Vector<T>::load(view.data + at.first); });
      return held;
    } else {
      return view;
    }
  }

  template <class Value>
  SPEEDTRAP_DEVICE auto hold_result(View view, Value value) const {
    if constexpr (Count) {
      Held held{};
      each([&](At at) { (held.vectors[at.slot] = pack(value(at))).store(view.data + at.first); });
      return held;
    } else {
      each([&](At at) { view.set(at, value(at)); });
      return view;
    }
  }

  template <class Term>
  SPEEDTRAP_DEVICE float sum(Term term) {
    float own = 0;
    each([&](At at) { own += Floats(term(at)).fold(Plus{}); });
    return reduce(own, Plus{});
  }

  // In one pass: a thread's sum is scaled down whenever its maximum grows. That is never -inf, so a
  // stretch of -inf sums to 0 and not to NaN.
  SPEEDTRAP_DEVICE ExpSum exp_sum(View view) {
    const auto x = hold(view);
    float most = -FLT_MAX, sum = 0;
    each([&](At at) {
      const Floats values = x[at];
      const float next = fmaxf(most, values.fold(Larger{}));
      sum = sum * exp(most - next) + exp(values - next).fold(Plus{});
      most = next;
    });
    const float of_all = reduce(most, Larger{});
    return {of_all, reduce(sum * exp(most - of_all), Plus{})};
  }

  SPEEDTRAP_DEVICE ColumnSums column_sums(float* to) const {
    ColumnSums sums{*this, to, {}};
    if constexpr (!Count) each([&](At at) { sums.store(at, 0.0f); });
    return sums;
  }

  static SPEEDTRAP_DEVICE bool is_first() { return threadIdx.x == 0; }

  static SPEEDTRAP_DEVICE Floats one_hot(At at, int64_t column) {
    const int place = uint64_t(column - at.first) < Width ? int(column - at.first) : -1;
    return Floats::from([=](int i) { return i == place ? 1.0f : 0.0f; });
  }

  static SPEEDTRAP_DEVICE Floats exp(const Floats& x) {
    return Floats::from([&](int i) { return exp(x[i]); });
  }
  static SPEEDTRAP_DEVICE Floats logistic(const Floats& x) {
    return Floats::from([&](int i) { return Activations<kIsNarrow>::damp(1, -kLog2E * x[i]); });
  }

 private:
  static constexpr float kLog2E = 1.44269504f;

  struct Plus {
    SPEEDTRAP_DEVICE float operator()(float a, float b) const { return a + b; }
  };
  struct Larger {
    SPEEDTRAP_DEVICE float operator()(float a, float b) const { return fmaxf(a, b); }
  };

  static SPEEDTRAP_DEVICE float exp(float x) { return Activations<true>::exp2(kLog2E * x); }

  static SPEEDTRAP_DEVICE Floats unpack(const Vector<T>& vector) {
    return Floats::from([&](int i) { return vector[i]; });
  }
  static SPEEDTRAP_DEVICE Vector<T> pack(const Floats& values) {
    return Vector<T>::from([&](int i) { return values[i]; });
  }

  // Over the group, in a fixed order. It is also a barrier for the group's accesses to memory.
  template <class Combine>
  SPEEDTRAP_DEVICE float reduce(float value, Combine combine) {
    const int width = blockDim.x;
    const unsigned lanes = width >= 32 ? ~0u : ((1u << width) - 1) << threadIdx.y * width % 32;
    __syncwarp(lanes);
#pragma unroll
    for (int step = 1; step < 32; step *= 2)
      if (step < width) value = combine(value, __shfl_xor_sync(lanes, value, step));
    if (width <= 32) return value;
    float* const of_warps = exchange(parity_ ^= 1);
    if (threadIdx.x % 32 == 0) of_warps[threadIdx.x / 32] = value;
    __syncthreads();
    value = of_warps[0];
#pragma unroll 4
    for (int warp = 1; warp < width / 32; ++warp) value = combine(value, of_warps[warp]);
    return value;
  }

  // Reductions use two buffers in turn, so one barrier each is enough: no warp can get two
  // reductions ahead of one that still reads.
  static SPEEDTRAP_DEVICE float* exchange(int parity) {
    __shared__ float buffers[2][rowwise::kMostThreads / 32];
    return buffers[parity];
  }

  const RowGrid& grid_;
  int parity_ = 0;
};

}  // namespace speedtrap::cuda

#define SPEEDTRAP_PORTABLE SPEEDTRAP_DEVICE
#define SPEEDTRAP_FAIL_ON_DEVICE(message) assert(!message)

#define SPEEDTRAP_ROW_GROUP_VARIANT(name, function, Args, Width, Count)             \
  extern "C" __global__ void __launch_bounds__(speedtrap::rowwise::kMostThreads, 1) \
      name(const Args p) {                                                          \
    using namespace speedtrap::cuda;                                                \
    wait_for_earlier_kernels();                                                     \
    admit_next_kernel();                                                            \
    RowGroup<DTYPE, Width, Count> group(p.grid);                                    \
    if (group.index < speedtrap::gpu_groups(p.grid)) function(group, p);            \
  }

// The kernels that launch.cpp chooses among. The traits are `vectors`.
#define SPEEDTRAP_ROW_GROUP_KERNEL(function, Args, vectors)                                     \
  extern "C" __constant__ int speedtrap_traits = vectors;                                       \
  SPEEDTRAP_ROW_GROUP_VARIANT(speedtrap_rows_held, function, Args, kVectorSize<DTYPE>, vectors) \
  SPEEDTRAP_ROW_GROUP_VARIANT(speedtrap_rows_vectors, function, Args, kVectorSize<DTYPE>, 0)    \
  SPEEDTRAP_ROW_GROUP_VARIANT(speedtrap_rows_scalars, function, Args, 1, 0)
