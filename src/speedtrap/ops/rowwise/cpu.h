// Shares rows among the CPU's threads.
#pragma once

#include "native/cpu/parallel.h"
#include "native/cpu/simd.h"
#include "ops/rowwise/args.h"

namespace speedtrap::cpu {

// Calls `body(simd, x, out)` with the widest Simd here, and typed pointers to each row.
template <class Body>
int for_each_row(const RowArgs& p, Body body) {
  return with_element(p.dtype, [&](auto element) {
    using T = decltype(element);
    return with_widest_isa([&](auto isa) -> int {
      share_range(p.rows, 2 * p.cols, p.threads, [&](int64_t first, int64_t end) {
        isa.run([&] {
          for (int64_t i = first; i < end; ++i)
            body(Simd<decltype(isa)::lanes>{}, static_cast<const T*>(p.x) + i * p.row_stride,
                 static_cast<T*>(p.out) + i * p.cols);
        });
      });
      return kOk;
    });
  });
}

}  // namespace speedtrap::cpu
