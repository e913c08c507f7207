// Launches rows.cu.
#include "ops/rms_norm/args.h"
#include "ops/rms_norm/cuda/settings.h"
#include "ops/rowwise/launch.h"

SPEEDTRAP_KERNEL(speedtrap::host::Cubin* cubin, const speedtrap::RmsNormArgs* args) {
  using namespace speedtrap;
  const cuda::RmsNormSettings settings{args->weight, float(1.0 / args->rows.cols), float(args->eps)};
  return rowwise::map_rows(*cubin, args->rows, settings, args->weight);
}
