// SPEEDTRAP_ELEMENTWISE(a * b) is a whole kernel: for the CPU if a C++ compiler builds the file, and
// for the GPU if NVRTC does. `a` and `b` are floats, or on the CPU also vectors of them. The result
// is rounded once.
#pragma once

#ifdef __CUDACC__

#include "ops/elementwise/cuda.cuh"

#define SPEEDTRAP_ELEMENTWISE(expression) \
  SPEEDTRAP_DEVICE float speedtrap::cuda::binary::compute(float a, float b) { return expression; }

#else

#include "ops/elementwise/cpu.h"

#define SPEEDTRAP_ELEMENTWISE(expression)                                                        \
  SPEEDTRAP_KERNEL(const speedtrap::BinaryArgs* args) {                                          \
    return speedtrap::cpu::map_binary(*args, [](const auto& a, const auto& b) { return expression; }); \
  }

#endif
