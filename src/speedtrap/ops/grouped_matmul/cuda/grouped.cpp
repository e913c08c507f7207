// Launches any build of grouped.cu.
#include <algorithm>

#include "native/host/launcher.h"
#include "ops/grouped_matmul/args.h"
#include "ops/grouped_matmul/cuda/params.h"
#include "ops/matmul/cuda/operands.h"

SPEEDTRAP_KERNEL(speedtrap::host::Cubin* cubin, const speedtrap::GroupedMatmulArgs* args) {
  using namespace speedtrap;
  const cuda::GroupedTraits& build = *cubin->traits<cuda::GroupedTraits>();
  const MatmulArgs& product = args->product;
  const Matrix& c = product.c;
  const int64_t row_tiles = ceil_div(product.m, build.tile_m);
  const int64_t most_jobs =
      (args->along_k ? row_tiles * product.batch : row_tiles + product.batch) *
      ceil_div(product.n, build.tile_n);
  if (!cuda::fits_coordinates(product) || product.batch > cuda::kMostGroups || most_jobs >> 30)
    return kUnsupported;

  cuda::GroupedParams<uint16_t> p{};
  SPEEDTRAP_TRY(cuda::make_tensor_map(&p.a, cuda::operand_a(product), build.a));
  SPEEDTRAP_TRY(cuda::make_tensor_map(&p.b, cuda::operand_b(product), build.b));
  p.out = {static_cast<uint16_t*>(c.data), int(product.m), int(product.n), c.row_stride,
           c.batch_stride};
  p.ends = args->ends, p.groups = product.batch, p.k = product.k;

  host::Gpu gpu;
  SPEEDTRAP_TRY(host::gpu_of(product.stream, &gpu));
  const int64_t blocks = std::min<int64_t>(most_jobs, gpu.multiprocessors * build.blocks_per_sm);
  const host::Launch how{blocks, build.threads, product.stream, build.shared_bytes, 1, true};
  return cubin->launch("speedtrap_gemm_grouped", how, p);
}
