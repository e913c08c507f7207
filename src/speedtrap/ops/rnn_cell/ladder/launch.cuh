// Launching a rung that has one thread, or one warp, for each output.
#pragma once

#include "native/cuda/launch.cuh"
#include "ops/rnn_cell/cuda/layer.h"

namespace speedtrap::rnn {

SPEEDTRAP_DEVICE int64_t thread_number() { return int64_t{blockIdx.x} * kBlock + threadIdx.x; }

// Launches at least that many threads, in blocks of kBlock.
template <auto Kernel, class... Arguments>
int launch_threads(int64_t threads, void* stream, const Arguments&... arguments) {
  const int64_t blocks = ceil_div(threads, kBlock);
  if (blocks > INT32_MAX) return kUnsupported;
  return launch<Kernel>({unsigned(blocks), kBlock, stream}, arguments...);
}

}  // namespace speedtrap::rnn
