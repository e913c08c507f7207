// What launch.cpp and cuda.cuh agree on.
#pragma once

#include "ops/row_group/args.h"
#include "ops/rowwise/plan.h"

namespace speedtrap {

// One for each row, unless the caller has chosen or a grid cannot have that many blocks.
SPEEDTRAP_HOST_DEVICE inline int gpu_groups(const RowGrid& grid) {
  return grid.groups ? grid.groups : grid.rows < INT32_MAX ? int(grid.rows) : INT32_MAX;
}

}  // namespace speedtrap
