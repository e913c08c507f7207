// Launches any build of cuda.cuh.
#include "native/host/launcher.h"
#include "ops/row_group/plan.h"

// `grid` is the start of the kernel's struct. The driver copies as much as the kernel takes.
SPEEDTRAP_KERNEL(speedtrap::host::Cubin* cubin, const speedtrap::RowGrid* grid) {
  using namespace speedtrap;
  constexpr int kScalarsPerThread = 8;
  const int vectors = *cubin->traits<int>();
  const int64_t length = grid->cols / (!grid->aligned ? 1 : grid->dtype == kFp32 ? 4 : 8);
  const rowwise::Plan plan = rowwise::dealt(length, grid->aligned ? vectors : kScalarsPerThread, 1);
  const char* const kernel = !grid->aligned             ? "speedtrap_rows_scalars"
                             : length > plan.capacity() ? "speedtrap_rows_vectors"
                                                        : "speedtrap_rows_held";
  const int64_t blocks = ceil_div(int64_t{gpu_groups(*grid)}, plan.rows_per_block());
  const host::Launch how{blocks, {plan.threads, plan.rows_per_block()}, grid->stream, 0, 1, true};
  return cubin->launch(kernel, how, *grid);
}
