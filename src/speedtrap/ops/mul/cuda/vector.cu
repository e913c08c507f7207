// a * b in fp32, rounded once, sixteen bytes a thread.
#include "ops/mul/args.h"
#include "ops/elementwise/cuda.cuh"

namespace {

struct Mul {
  __device__ float operator()(float a, float b) const { return a * b; }
};

}  // namespace

SPEEDTRAP_KERNEL(const speedtrap::MulArgs* args) { return speedtrap::cuda::map_binary<Mul>(*args); }
