// Launches large_fp32.cu, once for each layer.
#include "native/host/launcher.h"
#include "ops/rnn_cell/cuda/tiling.h"

SPEEDTRAP_KERNEL(speedtrap::host::Cubin* cubin, const speedtrap::RnnCellArgs* args) {
  using namespace speedtrap;
  using namespace speedtrap::rnn;
  if (args->dtype != kFp32) return kUnsupported;
  return with_layers(*args, [&](auto first, auto second) -> int {
    if (!is_aligned(first) || !is_aligned(second) || !first.units) return kUnsupported;
    return run_each(first, second, [&](const auto& layer) -> int {
      const int64_t row_tiles = ceil_div(layer.batch, kEdge);
      const int64_t tiles = row_tiles * ceil_div(layer.units, kEdge);
      if (tiles > INT32_MAX) return kUnsupported;
      const host::Launch how{tiles, kBlock, args->stream, kLargeSharedBytes};
      return cubin->launch("speedtrap_rnn_large_fp32", how, layer, int(row_tiles));
    });
  });
}
