// The frame of the kernels that rewrite both operands before a product, in one launch.
#pragma once

#include <algorithm>

#include "native/cuda/launch.cuh"

namespace speedtrap::cuda {

// `planes` x `lines` lines of `width` contiguous units, to be written to dense lines of `pitch`
// units, which is a multiple of the run that one thread handles.
struct Lines {
  const void* from;
  void* to;
  int64_t width, lines, planes, line_stride, plane_stride, pitch;
};

struct LinesArgs {
  Lines operands[2];  // The second may have no lines.
  int32_t* flag;
  void* stream;
};

// Rewrite::rewrite(args, operand, plane, line, first unit) handles Rewrite::kRun units.
template <class Rewrite>
__global__ void __launch_bounds__(256) rewrite_lines(const __grid_constant__ LinesArgs args) {
  const Lines& x = args.operands[blockIdx.y];
  const int64_t runs = x.pitch / Rewrite::kRun, count = runs * x.lines * x.planes;
  const int64_t index = blockIdx.x * int64_t{256} + threadIdx.x;
  wait_for_earlier_kernels();
  admit_next_kernel();
  if (index >= count) return;
  const int64_t line = index / runs, plane = x.planes > 1 ? line / x.lines : 0;
  Rewrite::rewrite(args, x, plane, line - plane * x.lines, (index - line * runs) * Rewrite::kRun);
}

template <class Rewrite>
int launch_rewrite(const LinesArgs& args) {
  int64_t runs = 0;
  for (const Lines& x : args.operands)
    runs = std::max(runs, x.pitch / Rewrite::kRun * x.lines * x.planes);
  const dim3 grid(ceil_div(runs, 256), args.operands[1].lines ? 2 : 1);
  return launch<rewrite_lines<Rewrite>>({grid, 256, args.stream, 0, 1, true}, args);
}

}  // namespace speedtrap::cuda
