// Launches any build of skinny.cu.
#include <algorithm>

#include "native/host/launcher.h"
#include "ops/matmul/cuda/skinny_params.h"

SPEEDTRAP_KERNEL(speedtrap::host::Cubin* cubin, const speedtrap::GemmArgs* args) {
  using namespace speedtrap;
  using namespace speedtrap::cuda;
  const SkinnyTraits& build = *cubin->traits<SkinnyTraits>();
  const MatmulArgs& product = args->product;
  const Operand a = operand_a(product), b = operand_b(product, build.gated);
  const int64_t rows = ceil_div(product.m, build.tile_m), cols = ceil_div(product.n, build.out_cols);
  if (!fits_coordinates(product) || rows > 65535 || product.batch > 65535) return kUnsupported;
  host::Gpu gpu;
  SPEEDTRAP_TRY(host::gpu_of(product.stream, &gpu));
  if (!args->suits(gpu.multiprocessors)) return kWrongPlan;

  SkinnyParams<char> p{};
  SPEEDTRAP_TRY(describe(p.a_maps, p.a, a, build.a, build.tile_m));
  SPEEDTRAP_TRY(describe(p.b_maps, p.b, b, build.b, build.out_cols));
  const Matrix& c = product.c;
  p.out = {static_cast<char*>(c.data), int(product.m), int(product.n), c.row_stride, c.batch_stride};
  p.epilogue = args->epilogue, p.hints = args->hints;
  const int steps = ceil_div(product.k, kLineBytes / build.b.item_size);
  p.splits = std::clamp(args->splits, 1, std::min(kMostSplits, steps));
  for (int i = 0; i <= p.splits; ++i) p.first_steps[i] = int64_t{i} * steps / p.splits;
  // By default two blocks fit on an SM, so that the next kernel can start beside this one.
  const int usual = 111 * 1024 / build.stage_bytes;
  p.stages = std::clamp(args->stages ? args->stages : usual, build.fewest_stages, build.most_stages);

  const host::Dim3 grid(cols * p.splits, rows, product.batch);
  const int shared_bytes = p.stages * build.stage_bytes + build.barrier_bytes;
  return cubin->launch("speedtrap_gemm_skinny",
                       {grid, build.threads, product.stream, shared_bytes, p.splits, true}, p);
}
