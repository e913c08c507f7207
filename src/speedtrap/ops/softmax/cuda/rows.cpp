// Launches rows.cu.
#include "ops/rowwise/launch.h"
#include "ops/softmax/args.h"

SPEEDTRAP_KERNEL(speedtrap::host::Cubin* cubin, const speedtrap::SoftmaxArgs* args) {
  struct NoSettings {};
  return speedtrap::rowwise::map_rows(*cubin, *args, NoSettings{});
}
