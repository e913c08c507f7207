// Chooses a build of grouped.cu, and copies the operands that it cannot take as they lie, as
// ops/grouped_matmul/cuda/declare.py does.
#include "cpp/cuda/operands.h"

extern "C" speedtrap::api::GpuKernel speedtrap_grouped_row_large, speedtrap_grouped_row_small,
    speedtrap_grouped_col_large, speedtrap_grouped_col_small;

namespace speedtrap::api::gpu {

void multiply_groups(GroupedMatmulArgs args) {
  constexpr int64_t kFewRows = 16;  // To a group.
  MatmulArgs& p = args.product;
  Workspace workspace(p.stream);
  Operand a = a_of(p), b = b_of(p);
  a.batch = 1;
  if (a.order(kTmaAlign) != Order::row) a = gathered(workspace, a, kTmaAlign);

  const bool repeated = !p.b.batch_stride;  // TMA cannot repeat one matrix for every group.
  const bool by_cols = !repeated && b.final_order() == Order::col;
  if (repeated || b.order(kTmaAlign) == Order::neither) {
    const Operand rows = by_cols ? b.transposed() : b;
    const Operand copy = empty_like(workspace, rows, p.batch, kTmaAlign);
    gather(rows, copy.matrix, p.batch, p.stream);
    b = by_cols ? copy.transposed() : copy;
  }

  p.a = a.matrix, p.b = b.matrix;
  args.counter = workspace.take(16);
  GpuKernel* const kernels[2][2] = {{speedtrap_grouped_row_large, speedtrap_grouped_row_small},
                                    {speedtrap_grouped_col_large, speedtrap_grouped_col_small}};
  check_status(kernels[by_cols][p.m <= kFewRows * p.batch](&args, p.dtype));
}

}  // namespace speedtrap::api::gpu
