// Copies chosen rows of a table, 16 bytes a thread where the strides allow. An id that is not a
// row of the table is never followed: it raises a device-side assertion, as in PyTorch.
#include <algorithm>

#undef NDEBUG
#include <cassert>

#include "native/cuda/launch.cuh"
#include "ops/embed_matmul/cuda/gather_args.h"

namespace speedtrap::cuda {
namespace {

constexpr int kThreads = 256;

// Sizes and strides count Units. A block is blockDim.x units of each of blockDim.y rows.
template <class Unit>
__global__ void __launch_bounds__(kThreads) gather_rows(const GatherArgs p) {
  wait_for_earlier_kernels();
  admit_next_kernel();
  const int64_t row = int64_t{blockIdx.x} * blockDim.y + threadIdx.y;
  if (row >= p.rows) return;
  const int64_t id = p.ids ? p.ids[row] : row;
  if (id < 0 || id >= p.from_rows) {
    if (threadIdx.x + blockIdx.y == 0) assert(!"speedtrap.embed_matmul: an id is out of range");
    return;
  }
#pragma unroll 1
  for (int64_t item = blockIdx.z; item < p.batch; item += gridDim.z) {
    const Unit* __restrict__ from =
        static_cast<const Unit*>(p.from.data) + item * p.from.batch_stride + id * p.from.row_stride;
    Unit* __restrict__ to =
        static_cast<Unit*>(p.to.data) + item * p.to.batch_stride + row * p.to.row_stride;
    const int64_t step = int64_t{gridDim.y} * blockDim.x;
#pragma unroll 1
    for (int64_t col = blockIdx.y * blockDim.x + threadIdx.x; col < p.cols; col += step)
      to[col * p.to.col_stride] = from[col * p.from.col_stride];
  }
}

template <class Unit>
int run(const GatherArgs& p) {
  const unsigned across = p.cols > 64 ? 128 : 32, down = kThreads / across;
  if (ceil_div(p.rows, down) >= int64_t{1} << 31) return kUnsupported;
  const dim3 grid(ceil_div(p.rows, down), std::min<int64_t>(ceil_div(p.cols, across), 65535),
                  std::min<int64_t>(p.batch, 65535));
  return launch<gather_rows<Unit>>({grid, {across, down}, p.stream, 0, 1, true}, p);
}

// Restates x in 16-byte units, if its rows are made of them.
bool widen(Matrix& x, int64_t each) {
  const bool fits = x.col_stride == 1 && reinterpret_cast<uintptr_t>(x.data) % 16 == 0 &&
                    (x.row_stride | x.batch_stride) % each == 0;
  x.row_stride /= each, x.batch_stride /= each;
  return fits;
}

}  // namespace
}  // namespace speedtrap::cuda

SPEEDTRAP_KERNEL(const speedtrap::GatherArgs* args) {
  using namespace speedtrap::cuda;
  const int64_t each = 16 / args->item_size;
  speedtrap::GatherArgs wide = *args;
  wide.cols /= each;
  if (args->cols % each == 0 && widen(wide.from, each) && widen(wide.to, each))
    return run<uint4>(wide);
  return args->item_size == 2 ? run<uint16_t>(*args) : run<uint32_t>(*args);
}
