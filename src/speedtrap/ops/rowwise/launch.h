// Launches a build of cuda.cuh.
#pragma once

#include "native/cuda/types.h"
#include "native/host/launcher.h"
#include "ops/rowwise/args.h"
#include "ops/rowwise/plan.h"

namespace speedtrap::rowwise {

inline const char* kernel_for(const Plan& plan, int64_t length, Access access) {
  static constexpr const char* kNames[3][4] = {
      {"speedtrap_rows_aligned_2", "speedtrap_rows_aligned_4", "speedtrap_rows_aligned_8",
       "speedtrap_rows_ragged_twice"},
      {"speedtrap_rows_ragged_2", "speedtrap_rows_ragged_4", "speedtrap_rows_ragged_8",
       "speedtrap_rows_ragged_twice"},
      {"speedtrap_rows_scalars_2", "speedtrap_rows_scalars_4", "speedtrap_rows_scalars_8",
       "speedtrap_rows_scalars_twice"}};
  return kNames[access][length > plan.capacity() ? 3 : plan.vectors / 4];
}

// `settings` are the data members of the op's struct in its .cu file. `weight` may be null.
template <class Settings>
int map_rows(host::Cubin& cubin, const RowArgs& p, const Settings& settings,
             const void* weight = nullptr) {
  host::Gpu gpu;
  SPEEDTRAP_TRY(host::gpu_of(p.stream, &gpu));
  const int size = p.dtype == kFp32 ? 4 : 8;
  // Unless rows are whole vectors, their addresses decide which elements share one, and so the
  // order of a sum.
  const bool whole = cuda::aligned16(p.out) && p.cols % size == 0;
  const bool aligned = whole && cuda::aligned16(p.x, weight) && p.row_stride % size == 0;
  const Access access = aligned ? kAligned : p.batch_invariant && !whole ? kScalars : kRagged;
  const int64_t length = ceil_div(p.cols + (access == kRagged && !whole ? size - 1 : 0), size);
  const bool scarce = !p.batch_invariant && p.rows * length < int64_t{gpu.multiprocessors} * 2048;
  const Traits& build = *cubin.traits<Traits>();
  const int warps = build.resident_warps[p.batch_invariant && whole ? kAligned : access];
  // A MIG slice or a green context may have no room for a large cluster; then one half as large is
  // tried. The build's own limit is 1 on cards that have no clusters.
  for (Room room{build.most_blocks, warps, gpu.multiprocessors};; room.most_blocks /= 2) {
    const Plan plan = plan_for(length, scarce, room);
    const int64_t grid = ceil_div(p.rows, plan.rows_per_block()) * plan.blocks;
    if (grid > INT32_MAX) return kUnsupported;
    const char* const kernel = kernel_for(plan, length, access);
    host::Launch how{grid, {kMostThreads}, p.stream, 0, plan.blocks, true};
    if (plan.blocks > 1 && !cubin.resident_clusters(kernel, how, gpu)) continue;
    how.block = {plan.threads, plan.rows_per_block()};
    how.load_balancing = plan.vectors == 8 && 4 * p.rows > 3 * room.resident_rows(plan);
    const Schedule schedule = schedule_for(plan, p.rows, length, room);
    return cubin.launch(kernel, how, p, settings, plan.blocks, schedule);
  }
}

}  // namespace speedtrap::rowwise
