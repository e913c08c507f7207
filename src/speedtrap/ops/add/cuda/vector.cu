// a + b in fp32, rounded once, sixteen bytes a thread.
#include "ops/add/args.h"
#include "ops/elementwise/cuda.cuh"

namespace {

struct Add {
  __device__ float operator()(float a, float b) const { return a + b; }
};

}  // namespace

SPEEDTRAP_KERNEL(const speedtrap::AddArgs* args) { return speedtrap::cuda::map_binary<Add>(*args); }
