// Gathers a bounded number of rows at a time, and hands them to the blocked matmul.
#include "ops/matmul/cpu/blocked.h"

#include "ops/embed_matmul/args.h"

SPEEDTRAP_KERNEL(const speedtrap::EmbedMatmulArgs* args) {
  using namespace speedtrap;
  using namespace speedtrap::cpu;
  const MatmulArgs& whole = args->product;
  const int64_t chunk = std::clamp<int64_t>((4 << 20) / whole.k, 1, whole.m);
  return with_element(whole.dtype, [&](auto element) -> int {
    using T = decltype(element);
    T* const rows = reinterpret_cast<T*>(gemm::scratch<gemm::kOther>(chunk * whole.k));
    if (!rows) return kOutOfMemory;
    for (int64_t top = 0; top < whole.m; top += chunk) {
      MatmulArgs part = whole;
      part.m = std::min(chunk, whole.m - top);
      part.a = {rows, whole.k, 1, 0};
      part.c.data = gemm::element<T>(whole.c, top, 0);
      for (int64_t i = 0; i < part.m; ++i) {
        const T* const from = gemm::element<T>(whole.a, args->ids[top + i], 0);
        for (int64_t k = 0; k < whole.k; ++k) rows[i * whole.k + k] = from[k * whole.a.col_stride];
      }
      if (int status = gemm::multiply(part)) return status;
    }
    return kOk;
  });
}
