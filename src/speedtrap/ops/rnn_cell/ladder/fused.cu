// Step 5: fused. On a small cell the launches cost more than the sums, so both layers go into one
// kernel, with a cluster's barrier between them, and the sums go to tensor cores.
#include "ops/rnn_cell/cuda/fused.cuh"

using namespace speedtrap::rnn;

SPEEDTRAP_KERNEL(const speedtrap::RnnCellArgs* args) {
  return with_layers(*args, [&](auto first, auto second) {
    return run_fused(first, second, args->stream);
  });
}
