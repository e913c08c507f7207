// Launches gather.cu.
#include <algorithm>

#include "native/host/launcher.h"
#include "ops/embed_matmul/cuda/gather_args.h"

namespace speedtrap {
namespace {

int run(host::Cubin& cubin, const char* kernel, const GatherArgs& p) {
  const int across = p.cols > 64 ? 128 : 32, down = kGatherThreads / across;
  if (ceil_div(p.rows, down) >= int64_t{1} << 31) return kUnsupported;
  const host::Dim3 grid(ceil_div(p.rows, down), std::min<int64_t>(ceil_div(p.cols, across), 65535),
                        std::min<int64_t>(p.batch, 65535));
  return cubin.launch(kernel, {grid, {across, down}, p.stream, 0, 1, true}, p);
}

// Restates x in 16-byte units, if its rows are made of them.
bool widen(Matrix& x, int64_t each) {
  const bool fits = x.col_stride == 1 && reinterpret_cast<uintptr_t>(x.data) % 16 == 0 &&
                    (x.row_stride | x.batch_stride) % each == 0;
  x.row_stride /= each, x.batch_stride /= each;
  return fits;
}

}  // namespace
}  // namespace speedtrap

SPEEDTRAP_KERNEL(speedtrap::host::Cubin* cubin, const speedtrap::GatherArgs* args) {
  using namespace speedtrap;
  const int64_t each = 16 / args->item_size;
  GatherArgs wide = *args;
  wide.cols /= each;
  if (args->cols % each == 0 && widen(wide.source, each) && widen(wide.target, each))
    return run(*cubin, "speedtrap_gather_16", wide);
  return run(*cubin, args->item_size == 2 ? "speedtrap_gather_2" : "speedtrap_gather_4", *args);
}
