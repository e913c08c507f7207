// Launches a build of cuda.cuh.
#pragma once

#include "native/cuda/types.h"
#include "native/host/launcher.h"
#include "ops/rowwise/args.h"
#include "ops/rowwise/plan.h"

namespace speedtrap::rowwise {

inline const char* kernel_for(const Plan& plan, int64_t length, bool aligned) {
  static constexpr const char* kNames[2][3] = {
      {"speedtrap_rows_ragged_2", "speedtrap_rows_ragged_4", "speedtrap_rows_ragged_8"},
      {"speedtrap_rows_aligned_2", "speedtrap_rows_aligned_4", "speedtrap_rows_aligned_8"}};
  return length > plan.capacity() ? "speedtrap_rows_twice" : kNames[aligned][plan.vectors / 4];
}

// `settings` are the data members of the op's struct in its .cu file. `weight` may be null.
template <class Settings>
int map_rows(host::Cubin& cubin, const RowArgs& p, const Settings& settings,
             const void* weight = nullptr) {
  host::Gpu gpu;
  SPEEDTRAP_TRY(host::gpu_of(p.stream, &gpu));
  const int size = p.dtype == kFp32 ? 4 : 8;
  const bool aligned = cuda::aligned16(p.x, p.out, weight) && (p.cols | p.row_stride) % size == 0;
  const int64_t length = ceil_div(p.cols + (aligned ? 0 : size - 1), size);
  // A MIG slice or a green context may have no room for a large cluster; then one half as large is
  // tried. The build's own limit is 1 on cards that have no clusters.
  for (int most_blocks = *cubin.traits<int>();; most_blocks /= 2) {
    const Plan plan = plan_for(p.rows, length, gpu.multiprocessors, most_blocks);
    const int64_t grid = ceil_div(p.rows, plan.rows_per_block()) * plan.blocks;
    if (grid > INT32_MAX) return kUnsupported;
    const char* const kernel = kernel_for(plan, length, aligned);
    host::Launch how{grid, {kMostThreads}, p.stream, 0, plan.blocks, true};
    if (plan.blocks > 1 && !cubin.resident_clusters(kernel, how, gpu)) continue;
    how.block = {plan.threads, plan.rows_per_block()};
    return cubin.launch(kernel, how, p, settings, plan.blocks);
  }
}

}  // namespace speedtrap::rowwise
