// Launches any elementwise op's build of cuda.cuh.
#include "native/host/launcher.h"
#include "ops/elementwise/walk.h"

namespace speedtrap::cuda::binary {
namespace {

Walk walk_of(const BinaryArgs& p) {
  Walk walk{p.dims ? int(p.dims) : 1, {}};
  for (int d = 0; d < walk.dims; ++d) {
    const auto [size, a_stride, b_stride] = p.dims ? p.axes[d] : BinaryArgs::Axis{p.count, 1, 1};
    walk.axes[d] = {uint64_t(size), ~uint64_t{0} / size, a_stride, b_stride};
  }
  return walk;
}

// The number of tiles; 0 if neither operand is transposed on a scale that repays them.
int64_t find_transposition(const BinaryArgs& p, Transposition& found) {
  const BinaryArgs::Axis& inner = p.axes[0];
  int64_t between = 1;
  for (int d = 1; d < p.dims && inner.size >= kEdge / 4; between *= p.axes[d++].size) {
    const BinaryArgs::Axis& here = p.axes[d];
    const bool transposed =
        (here.a_stride == 1 && inner.a_stride > 1) || (here.b_stride == 1 && inner.b_stride > 1);
    if (!transposed || here.size < kEdge / 4) continue;
    found = {here.size, between, inner.size, here.a_stride, here.b_stride};
    const int64_t matrices = p.count / (here.size * inner.size);
    const int64_t tiles = matrices * ceil_div(here.size, kEdge) * ceil_div(inner.size, kEdge);
    return tiles <= INT32_MAX ? tiles : 0;
  }
  return 0;
}

int run(host::Cubin& cubin, const BinaryArgs& p) {
  if (p.dims < 0 || p.dims > kMostDims) return kUnsupported;
  const int vector = p.dtype == kFp32 ? 4 : 8;
  const auto launch = [&](const char* kernel, int64_t blocks, const auto&... rest) {
    return cubin.launch(kernel, {blocks, kThreads, p.stream, 0, 1, true}, p.a, p.b, p.out, rest...);
  };
  const auto blocks_for = [&](int per_thread) { return ceil_div(p.count, kThreads * per_thread); };
  if (p.dims == 0 && aligned16(p.a, p.b, p.out))
    return launch("speedtrap_elementwise_dense", blocks_for(vector), p.count);
  if (Transposition shape; const int64_t tiles = find_transposition(p, shape))
    return launch("speedtrap_elementwise_tiles", tiles, shape, walk_of(p));
  if (p.dims <= 1 || p.axes[0].size % vector == 0)
    return launch("speedtrap_elementwise_vectors", blocks_for(vector), p.count, walk_of(p));
  return launch("speedtrap_elementwise_scalars", blocks_for(kScalarsPerThread), p.count, walk_of(p));
}

}  // namespace
}  // namespace speedtrap::cuda::binary

SPEEDTRAP_KERNEL(speedtrap::host::Cubin* cubin, const speedtrap::BinaryArgs* args) {
  return speedtrap::cuda::binary::run(*cubin, *args);
}
