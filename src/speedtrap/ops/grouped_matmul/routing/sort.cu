// The counting sort of args.h in one launch, with no atomics. Block e reads all the ids twice: to
// count those below e, and then to number those that are e. Each warp takes a stretch of them.
#include "native/cuda/dependent_launch.cuh"
#include "native/cuda/warp.cuh"
#include "ops/grouped_matmul/routing/args.h"

using namespace speedtrap;

extern "C" __global__ void __launch_bounds__(1024) speedtrap_sort_by_expert(const SortArgs p) {
  __shared__ int below_in[32], equal_in[32];
  const int expert = blockIdx.x, warps = blockDim.x / 32, warp = threadIdx.x / 32;
  const int lane = cuda::lane_index(), stretch = ceil_div(p.count, 32 * warps) * 32;
  const int begin = warp * stretch, end = min(begin + stretch, p.count);
  const auto bucket = [&](int i) {
    if (i >= end) return INT32_MAX;
    return uint64_t(p.ids[i]) < uint64_t(p.experts) ? int(p.ids[i]) : p.experts;
  };
  cuda::wait_for_earlier_kernels();
  cuda::admit_next_kernel();

  int below = 0, equal = 0;
#pragma unroll 4
  for (int i = begin + lane; i < end; i += 32)
    below += bucket(i) < expert, equal += bucket(i) == expert;
  below = __reduce_add_sync(~0u, below), equal = __reduce_add_sync(~0u, equal);
  if (lane == 0) below_in[warp] = below, equal_in[warp] = equal;
  __syncthreads();
  int next =
      __reduce_add_sync(~0u, lane < warps ? below_in[lane] + (lane < warp) * equal_in[lane] : 0);
  if (threadIdx.x == blockDim.x - 1 && expert < p.experts) p.ends[expert] = next + equal;
  if (!equal) return;
#pragma unroll 4
  for (int first = begin; first < end; first += 32) {
    const unsigned found = __ballot_sync(~0u, bucket(first + lane) == expert);
    if (found >> lane & 1) {
      const int place = next + __popc(found & ((1u << lane) - 1));
      p.places[first + lane] = place, p.tokens[place] = (first + lane) / p.choices;
    }
    next += __popc(found);
  }
}
