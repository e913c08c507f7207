// Launches reduce.cu.
#include <algorithm>

#include "native/cuda/types.h"
#include "native/host/launcher.h"
#include "ops/matmul/cuda/gemm_args.h"

SPEEDTRAP_KERNEL(speedtrap::host::Cubin* cubin, const speedtrap::GemmArgs* args) {
  using namespace speedtrap;
  constexpr int kThreads = 256;
  const MatmulArgs& p = args->product;
  host::Gpu gpu;
  SPEEDTRAP_TRY(host::gpu_of(p.stream, &gpu));
  // Elements get a thread each as long as those all run at once.
  const bool by_four =
      p.m * p.n > 3 * kThreads * gpu.multiprocessors && cuda::aligned16(p.a.data, p.c.data) &&
      (p.n | p.a.row_stride | p.a.batch_stride | p.c.row_stride | p.c.batch_stride) % 4 == 0;
  const int64_t threads = p.m * p.n / (by_four ? 4 : 1);
  if (threads >= int64_t{1} << 32) return kUnsupported;
  const host::Dim3 grid(ceil_div(threads, kThreads), std::min<int64_t>(p.batch, 65535));
  return cubin->launch(by_four ? "speedtrap_gemm_reduce_4" : "speedtrap_gemm_reduce_1",
                       {grid, kThreads, p.stream, 0, 1, true}, *args);
}
