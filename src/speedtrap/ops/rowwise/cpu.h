// Shares rows among the CPU's threads.
#pragma once

#include "native/cpu/element.h"
#include "native/cpu/isa.h"
#include "native/cpu/parallel.h"
#include "ops/rowwise/args.h"

namespace speedtrap::cpu {

// Calls `body(x, out)` with typed pointers to each row, compiled for the widest vectors here.
template <class Body>
int for_each_row(const RowArgs& p, Body body) {
  return with_element(p.dtype, [&](auto element) {
    using T = decltype(element);
    return with_widest_isa([&](auto isa) -> int {
      share_range(p.rows, 2 * p.cols, p.threads, [&](int64_t first, int64_t end) {
        isa.run([&] {
          for (int64_t i = first; i < end; ++i)
            body(static_cast<const T*>(p.x) + i * p.row_stride, static_cast<T*>(p.out) + i * p.cols);
        });
      });
      return kOk;
    });
  });
}

}  // namespace speedtrap::cpu
