// Launches any build of decode.cu, and chooses how its keys are split.
#include <algorithm>

#include "native/host/launcher.h"
#include "ops/attention/cuda/decode_params.h"

namespace speedtrap::flash {
namespace {

constexpr char kKernel[] = "speedtrap_attention_decode";

int run(host::Cubin& cubin, const DecodeArgs& args) {
  const DecodeTraits& build = *cubin.traits<DecodeTraits>();
  const AttentionArgs& a = args.call;
  host::Gpu gpu;
  SPEEDTRAP_TRY(host::gpu_of(a.stream, &gpu));
  const int group = a.heads / a.key_heads;
  const int64_t rows = int64_t{group} * a.queries, row_tiles = ceil_div(rows, kDecodeRows);
  const int64_t jobs = row_tiles * a.key_heads * a.batch;
  if (rows > INT32_MAX || jobs > INT32_MAX / kLargestCluster) return kUnsupported;

  const int64_t seen = std::min<int64_t>(a.keys, int64_t{a.before} + a.after + a.queries);
  const int64_t most_splits = std::max<int64_t>(ceil_div(seen, kChunkKeys * build.warps), 1);
  int splits = std::clamp<int64_t>(gpu.multiprocessors / jobs, 1, most_splits);
  // About half of the multiprocessors can draw all of memory's bandwidth, and clusters of more than
  // 8 blocks are slower to start.
  if (8 * jobs >= gpu.multiprocessors * 0.45) splits = std::min(splits, 8);

  host::Launch how{0, 32 * build.warps, a.stream, build.shared_bytes, 1, true};
  how.cluster = std::min(splits, kLargestCluster);
  while (how.cluster > 1 && cubin.resident_clusters(kKernel, how, gpu) < jobs) --how.cluster;
  const int parts =
      std::max<int>(std::min<int64_t>(splits / kLargestCluster, args.most_partials / jobs), 1);

  using cuda::Divisor;
  const DecodeParams p{a,
                       args.partials,
                       Divisor(group),
                       Divisor(std::max(a.page_size, 1)),
                       Divisor(how.cluster),
                       Divisor(parts),
                       Divisor(row_tiles),
                       Divisor(a.key_heads)};
  how.grid = jobs * parts * how.cluster;
  SPEEDTRAP_TRY(cubin.launch(kKernel, how, p));
  if (parts == 1) return kOk;
  const host::Dim3 grid{
      jobs, ceil_div(std::min<int64_t>(rows, kDecodeRows) * a.size / 4, kCombineThreads)};
  return cubin.launch("speedtrap_attention_combine", {grid, kCombineThreads, a.stream, 0, 1, true},
                      p);
}

}  // namespace
}  // namespace speedtrap::flash

SPEEDTRAP_KERNEL(speedtrap::host::Cubin* cubin, const speedtrap::DecodeArgs* args) {
  return speedtrap::flash::run(*cubin, *args);
}
