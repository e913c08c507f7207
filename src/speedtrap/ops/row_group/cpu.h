// kernel.h on the CPU. A row stays in the cache between passes, so holding it means nothing.
#pragma once

#include "native/cpu/parallel.h"
#include "ops/linear/cpu/activation.h"
#include "ops/row_group/args.h"

namespace speedtrap::cpu {

template <class T, class S>
struct RowGroup {
  using Floats = typename S::Floats;

  template <class Count>
  struct At {
    int64_t first;
    Count count;
  };

  template <class U>
  struct View {
    U* data;

    template <class Count>
    SPEEDTRAP_INLINE Floats operator[](At<Count> at) const {
      return data ? S::load(data + at.first, at.count) : Floats{};
    }
    template <class Count>
    SPEEDTRAP_INLINE void set(At<Count> at, const Floats& values) const {
      S::store(data + at.first, at.count, values);
    }
  };

  struct ColumnSums {
    View<float> sums;

    template <class Count>
    SPEEDTRAP_INLINE void add(At<Count> at, const Floats& values) const {
      sums.set(at, sums[at] + values);
    }
    void finish() const {}
  };

  struct ExpSum {
    float most, sum;
  };

  int64_t cols, index, end, step;  // It takes the rows from `index` to `end`, `step` apart.

  template <class Body>
  SPEEDTRAP_INLINE void for_rows(Body body) const {
    for (int64_t i = index; i < end; i += step) body(i);
  }

  template <class Body>
  SPEEDTRAP_INLINE void each(Body body) const {
    S::each(cols, [&](int64_t first, auto count) { body(At<decltype(count)>{first, count}); });
  }

  static View<T> row(const StridedRows& rows, int64_t i, int64_t first = 0) {
    return {rows.data ? static_cast<T*>(rows.data) + i * rows.stride + first : nullptr};
  }

  static View<T> hold(View<T> view) { return view; }

  template <class Value>
  SPEEDTRAP_INLINE View<T> hold_result(View<T> view, Value value) const {
    each([&](auto at) { view.set(at, value(at)); });
    return view;
  }

  template <class Term>
  SPEEDTRAP_INLINE float sum(Term term) const {
    return S::sum(cols, [&](int64_t first, auto count) {
      float lanes[sizeof(Floats) / 4];  // Through memory, to drop those beyond the end of the row.
      S::store(lanes, typename S::Whole{}, term(At<decltype(count)>{first, count}));
      return S::load(lanes, count);
    });
  }

  SPEEDTRAP_INLINE ExpSum exp_sum(View<T> x) const {
    const float most = S::largest(x.data, cols);
    return {most, sum([&](auto at) { return exp(x[at] - most); })};
  }

  ColumnSums column_sums(float* to) const {
    std::fill_n(to, cols, 0.0f);
    return {{to}};
  }

  static bool is_first() { return true; }

  template <class Count>
  static SPEEDTRAP_INLINE Floats one_hot(At<Count> at, int64_t column) {
    Floats values{};
    if (uint64_t(column - at.first) < sizeof(Floats) / 4) values[column - at.first] = 1;
    return values;
  }

  static SPEEDTRAP_INLINE Floats exp(const Floats& x) { return S::exp_of_negative(x); }
  static SPEEDTRAP_INLINE Floats logistic(const Floats& x) { return Activations<S>::logistic(x); }
};

template <class Body>
int run_groups(const RowGrid& grid, Body body) {
  return with_element(grid.dtype, [&](auto element) {
    return with_widest_isa([&](auto isa) -> int {
      using Group = RowGroup<decltype(element), Simd<decltype(isa)::lanes>>;
      const int64_t items = grid.groups ? grid.groups : grid.rows;
      share_range(
          items, 2 * grid.rows / items * grid.cols, grid.threads, [&](int64_t i, int64_t end) {
            while (i < end) {
              Group group{grid.cols, i, grid.groups ? grid.rows : end, std::max(grid.groups, 1)};
              isa.run([&] { body(group); });
              i = grid.groups ? i + 1 : end;
            }
          });
      return kOk;
    });
  });
}

}  // namespace speedtrap::cpu

#define SPEEDTRAP_PORTABLE SPEEDTRAP_INLINE
#define SPEEDTRAP_FAIL_ON_DEVICE(message)  // On the CPU, the caller has looked at the values.

#define SPEEDTRAP_ROW_GROUP_KERNEL(function, Args, vectors)                                      \
  SPEEDTRAP_KERNEL(const Args* args) {                                                           \
    return speedtrap::cpu::run_groups(args->grid, [=](auto& group) { function(group, *args); }); \
  }
