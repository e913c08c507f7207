// Launches sort.cu, with one more block for the ids that are no expert.
#include <algorithm>

#include "native/host/launcher.h"
#include "ops/grouped_matmul/routing/args.h"

SPEEDTRAP_KERNEL(speedtrap::host::Cubin* cubin, const speedtrap::SortArgs* args) {
  const int warps = std::clamp(speedtrap::ceil_div(args->count, 32), 1, 32);
  const speedtrap::host::Launch how{args->experts + 1, 32 * warps, args->stream, 0, 1, true};
  return cubin->launch("speedtrap_sort_by_expert", how, *args);
}
