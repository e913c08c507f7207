// What realign.cu and split.cu share: a thread takes one run of one line of one operand.
#pragma once

#include "native/cuda/dependent_launch.cuh"
#include "ops/matmul/cuda/lines_args.h"

namespace speedtrap::cuda {

// Rewrite::rewrite(args, operand, plane, line, first unit) handles Rewrite::kRun units.
template <class Rewrite>
SPEEDTRAP_DEVICE void rewrite_lines(const LinesArgs& args) {
  const Lines& x = args.operands[blockIdx.y];
  const int64_t runs = x.pitch / Rewrite::kRun, count = runs * x.lines * x.planes;
  const int64_t index = blockIdx.x * int64_t{256} + threadIdx.x;
  wait_for_earlier_kernels();
  admit_next_kernel();
  if (index >= count) return;
  const int64_t line = index / runs, plane = x.planes > 1 ? line / x.lines : 0;
  Rewrite::rewrite(args, x, plane, line - plane * x.lines, (index - line * runs) * Rewrite::kRun);
}

// Defines the kernel, and tells lines.cpp the length of its run.
#define SPEEDTRAP_REWRITE_LINES(Rewrite)                                  \
  extern "C" __constant__ int speedtrap_traits = Rewrite::kRun;           \
  extern "C" __global__ void __launch_bounds__(256)                       \
      speedtrap_rewrite_lines(const __grid_constant__ LinesArgs args) {   \
    rewrite_lines<Rewrite>(args);                                         \
  }

}  // namespace speedtrap::cuda
