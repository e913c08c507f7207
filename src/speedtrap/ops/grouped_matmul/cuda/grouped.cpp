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
  const int out_cols = build.tile_n / (args->gate ? 2 : 1);
  const int64_t row_tiles = ceil_div(product.m, build.tile_m);
  const int64_t across = ceil_div(product.n, out_cols);
  const int64_t most_jobs =
      (args->along_k ? row_tiles * product.batch : row_tiles + product.batch) * across;
  if (!cuda::fits_coordinates(product) || product.batch > cuda::kMostGroups || most_jobs >> 30)
    return kUnsupported;

  cuda::GroupedParams<uint16_t> p{};
  if (build.gathers) {
    const int64_t stride = product.a.row_stride / 8;
    if (args->source_rows * stride >> 31) return kUnsupported;
    p.gather = {args->rows, static_cast<const char*>(product.a.data), unsigned(args->source_rows),
                unsigned(stride)};
  } else {
    SPEEDTRAP_TRY(cuda::make_tensor_map(&p.a, cuda::operand_a(product), build.a));
  }
  cuda::Operand b = cuda::operand_b(product);
  if (args->gate) b.edge *= 2;
  SPEEDTRAP_TRY(cuda::make_tensor_map(&p.b, b, build.b));
  p.out = {static_cast<uint16_t*>(c.data), int(product.m), int(product.n), c.row_stride,
           c.batch_stride};
  p.ends = args->ends, p.groups = product.batch, p.k = product.k;
  p.counter = args->counter, p.gate = args->gate, p.across = across;

  constexpr static char kKernel[] = "speedtrap_gemm_grouped";
  host::Gpu gpu;
  SPEEDTRAP_TRY(host::gpu_of(product.stream, &gpu));
  host::Launch how{0, build.threads, product.stream, build.shared_bytes, 1, true};
  how.grid = std::min<int64_t>(most_jobs, gpu.multiprocessors * build.blocks_per_sm);
  return cubin->launch(kKernel, how, p);
}
