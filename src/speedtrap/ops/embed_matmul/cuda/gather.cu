// Copies chosen rows of a table, 16 bytes a thread where the strides allow. An id that is not a
// row of the table is never followed: it raises a device-side assertion, as in PyTorch.
#undef NDEBUG
#include <cassert>

#include "native/cuda/dependent_launch.cuh"
#include "ops/embed_matmul/cuda/gather_args.h"

namespace speedtrap::cuda {
namespace {

// Sizes and strides count Units. A block is blockDim.x units of each of blockDim.y rows.
template <class Unit>
SPEEDTRAP_DEVICE void gather_rows(const GatherArgs& p) {
  wait_for_earlier_kernels();
  admit_next_kernel();
  const int64_t row = int64_t{blockIdx.x} * blockDim.y + threadIdx.y;
  if (row >= p.rows) return;
  const int64_t id = p.ids ? p.ids[row] : row;
  if (id < 0 || id >= p.source_rows) {
    if (threadIdx.x + blockIdx.y == 0) assert(!"speedtrap.embed_matmul: an id is out of range");
    return;
  }
#pragma unroll 1
  for (int64_t item = blockIdx.z; item < p.batch; item += gridDim.z) {
    const Unit* __restrict__ from = static_cast<const Unit*>(p.source.data) +
                                    item * p.source.batch_stride + id * p.source.row_stride;
    Unit* __restrict__ to =
        static_cast<Unit*>(p.target.data) + item * p.target.batch_stride + row * p.target.row_stride;
    const int64_t step = int64_t{gridDim.y} * blockDim.x;
#pragma unroll 1
    for (int64_t col = blockIdx.y * blockDim.x + threadIdx.x; col < p.cols; col += step)
      to[col * p.target.col_stride] = from[col * p.source.col_stride];
  }
}

}  // namespace

#define SPEEDTRAP_GATHER(name, Unit)                                                        \
  extern "C" __global__ void __launch_bounds__(kGatherThreads) name(const GatherArgs p) { \
    gather_rows<Unit>(p);                                                                   \
  }
SPEEDTRAP_GATHER(speedtrap_gather_2, uint16_t)
SPEEDTRAP_GATHER(speedtrap_gather_4, uint32_t)
SPEEDTRAP_GATHER(speedtrap_gather_16, uint4)

}  // namespace speedtrap::cuda
