// Launches simt.cu.
#include <algorithm>

#include "native/host/launcher.h"
#include "ops/matmul/cuda/operands.h"

SPEEDTRAP_KERNEL(speedtrap::host::Cubin* cubin, const speedtrap::GemmArgs* args) {
  using namespace speedtrap;
  const MatmulArgs& p = args->product;
  if (p.dtype != kFp32 || !cuda::fits_coordinates(p)) return kUnsupported;
  host::Gpu gpu;
  SPEEDTRAP_TRY(host::gpu_of(p.stream, &gpu));
  if (!args->suits(gpu.multiprocessors)) return kWrongPlan;
  const bool few_rows = p.m <= 32;
  const int splits = std::max(args->splits, 1);
  const int64_t jobs = ceil_div(p.m, few_rows ? 16 : 64) * ceil_div(p.n, 64) * p.batch * splits;
  // Given a flag it seldom has work, so few blocks are started only to read that.
  const int64_t blocks = std::min<int64_t>(jobs, (args->flag ? 2 : 64) * gpu.multiprocessors);
  return cubin->launch(few_rows ? "speedtrap_gemm_simt_16x64" : "speedtrap_gemm_simt_64x64",
                       {blocks, 256, p.stream, 0, 1, true}, cuda::operand_a(p), cuda::operand_b(p),
                       p.c, jobs, splits, args->flag);
}
