// Launches cell.cu.
#include <algorithm>

#include "native/host/launcher.h"
#include "ops/rnn_cell/cuda/tiling.h"

namespace speedtrap::rnn {
namespace {

constexpr int kResidentWarps = 16;  // On one SM, with room to spare.

// The stream's counter, or -1. A stream that is being captured gets none: its graph may be replayed
// on any stream.
int counter_of(void* stream) {
  unsigned long long id;
  if (host::is_capturing(stream) || SPEEDTRAP_CU(cuStreamGetId, static_cast<CUstream>(stream), &id))
    return -1;
  static std::mutex mutex;
  static std::map<unsigned long long, int> indices;
  const std::lock_guard lock(mutex);
  if (const auto found = indices.find(id); found != indices.end()) return found->second;
  const int next = indices.size();
  return next < kCounters ? indices[id] = next : -1;
}

template <class T>
int64_t tiles_of(const Layer<T>& layer) {
  return ceil_div(layer.batch, kRows) * ceil_div(layer.units, kUnits);
}

struct Cluster {  // It shares the depth of one tile.
  int blocks, warps;
};

struct CellLauncher {
  host::Cubin& cubin;
  host::Gpu gpu;
  void* stream;

  // As many warps as give each a step or two, while `count` such clusters fit on the GPU at once.
  template <class T>
  Cluster cluster_for(const Layer<T>& layer, int64_t count) {
    const int64_t useful = ceil_div(steps_of(layer), is_aligned(layer) ? 2 : 1);
    const int warps = std::min(useful, kResidentWarps * gpu.multiprocessors / count);
    const auto fits = [&](int blocks) {
      const host::Launch how{blocks, 32 * kMostWarps, stream, 0, blocks};
      return cubin.resident_clusters("speedtrap_rnn_cell_aligned", how, gpu) > 0;
    };
    int blocks = 1;
    while (blocks < kMostBlocks && 2 * blocks * kLeastWarps <= warps) blocks *= 2;
    while (blocks > 1 && !fits(blocks)) blocks /= 2;
    return {blocks, std::clamp(warps / blocks, kLeastWarps, kMostWarps)};
  }

  template <class T>
  int run_tiles(const Layer<T>& first, const Layer<T>& second, Cluster cluster, Counter counter) {
    const int64_t first_tiles = tiles_of(first), row_tiles = ceil_div(first.batch, kRows);
    const int64_t grid = first_tiles * cluster.blocks + counter.waiters;
    if (grid > INT32_MAX) return kUnsupported;
    const Work<T> work{
        {first, second}, uint32_t(first_tiles), uint32_t(row_tiles), cluster.blocks, counter};
    const bool aligned = is_aligned(first) && is_aligned(second);
    return cubin.launch(aligned ? "speedtrap_rnn_cell_aligned" : "speedtrap_rnn_cell_ragged",
                        {grid, 32 * cluster.warps, stream, 0, cluster.blocks, true}, work);
  }

  // With no counter it takes two launches, which give the same bits.
  template <class T>
  int run_small(const Layer<T>& first, const Layer<T>& second, Cluster cluster) {
    const int index = counter_of(stream);
    if (index < 0) {
      SPEEDTRAP_TRY(run_tiles(first, second, cluster, {}));
      return run_tiles(second, first, cluster, {});
    }
    const uint32_t signals = tiles_of(first), waiters = tiles_of(second) * cluster.blocks;
    return run_tiles(first, second, cluster, {index, signals, waiters});
  }

  template <class T>
  int operator()(const Layer<T>& first, const Layer<T>& second) {
    const int64_t count = tiles_of(first) + tiles_of(second);
    if (first.units && second.units && count <= gpu.multiprocessors)
      return run_small(first, second, cluster_for(first, count));
    return run_each(first, second, [&](const Layer<T>& layer) {
      return run_tiles(layer, layer, cluster_for(layer, tiles_of(layer)), {});
    });
  }
};

}  // namespace
}  // namespace speedtrap::rnn

SPEEDTRAP_KERNEL(speedtrap::host::Cubin* cubin, const speedtrap::RnnCellArgs* args) {
  speedtrap::rnn::CellLauncher launcher{*cubin, {}, args->stream};
  SPEEDTRAP_TRY(speedtrap::host::gpu_of(args->stream, &launcher.gpu));
  return speedtrap::rnn::with_layers(*args, launcher);
}
