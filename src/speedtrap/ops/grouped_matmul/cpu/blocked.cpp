// The blocked matmul, on one group after another.
#include "ops/matmul/cpu/blocked.h"

#include "ops/grouped_matmul/args.h"

SPEEDTRAP_KERNEL(const speedtrap::GroupedMatmulArgs* args) {
  using namespace speedtrap;
  const MatmulArgs& all = args->product;
  const int size = all.dtype == kFp32 ? 4 : 2;
  const auto skip = [=](Matrix& x, int64_t count) {
    x.data = static_cast<char*>(x.data) + count * size;
  };
  // One group more than there are holds the rows after the last.
  for (int64_t g = 0; g < all.batch + !args->along_k; ++g) {
    const int64_t begin = g ? args->ends[g - 1] : 0;
    MatmulArgs p = all;
    p.batch = 1;
    if (args->along_k) {
      p.k = args->ends[g] - begin;
      skip(p.a, begin * p.a.col_stride), skip(p.b, begin * p.b.row_stride);
      skip(p.c, g * p.c.batch_stride);
    } else {
      p.m = (g < all.batch ? args->ends[g] : all.m) - begin;
      skip(p.a, begin * p.a.row_stride), skip(p.c, begin * p.c.row_stride);
      skip(p.b, g * p.b.batch_stride);
    }
    if (p.k && g < all.batch)
      SPEEDTRAP_TRY(cpu::gemm::multiply(p));
    else
      for (int64_t i = 0; i < p.m; ++i, skip(p.c, p.c.row_stride))
        std::memset(p.c.data, 0, p.n * size);
  }
  return kOk;
}
