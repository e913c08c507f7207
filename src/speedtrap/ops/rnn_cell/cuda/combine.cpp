// Launches combine.cu.
#include "native/host/launcher.h"
#include "ops/rnn_cell/cuda/layer.h"

SPEEDTRAP_KERNEL(speedtrap::host::Cubin* cubin, const speedtrap::RnnCellArgs* args) {
  using namespace speedtrap;
  return rnn::with_layers(*args, [&](auto layer, auto) -> int {
    if (layer.outputs() > INT32_MAX) return kUnsupported;
    const host::Launch how{ceil_div(layer.outputs(), rnn::kBlock), rnn::kBlock, args->stream};
    return cubin->launch("speedtrap_rnn_combine", how, layer, args->workspace);
  });
}
