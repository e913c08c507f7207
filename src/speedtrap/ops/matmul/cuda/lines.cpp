// Launches realign.cu or split.cu.
#include <algorithm>

#include "native/host/launcher.h"
#include "ops/matmul/cuda/lines_args.h"

SPEEDTRAP_KERNEL(speedtrap::host::Cubin* cubin, const speedtrap::LinesArgs* args) {
  using namespace speedtrap;
  SPEEDTRAP_TRY(host::ensure_context());
  if (args->flag)
    SPEEDTRAP_TRY(SPEEDTRAP_CU(cuMemsetD32Async, reinterpret_cast<CUdeviceptr>(args->flag), 0, 1,
                               static_cast<CUstream>(args->stream)));
  int64_t runs = 0;
  for (const Lines& x : args->operands)
    runs = std::max(runs, x.pitch / *cubin->traits<int>() * x.lines * x.planes);
  const host::Dim3 grid(ceil_div(runs, 256), args->operands[1].lines ? 2 : 1);
  return cubin->launch("speedtrap_rewrite_lines", {grid, 256, args->stream, 0, 1, true}, *args);
}
