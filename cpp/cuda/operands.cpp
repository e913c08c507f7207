#include "cpp/cuda/operands.h"

#include <algorithm>

#include "ops/embed_matmul/cuda/gather_args.h"
#include "ops/matmul/cuda/lines_args.h"

extern "C" speedtrap::api::GpuKernel speedtrap_gather, speedtrap_realign, speedtrap_split;

namespace speedtrap::api::gpu {
namespace {

// An operand that is broadcast over the batch is copied once.
int64_t planes_of(const Operand& x) { return x.matrix.batch_stride ? x.batch : 1; }

// The job of copying a row-major x, with `unit` of the kernel's units to an element.
Lines lines_of(const Operand& x, const Operand& target, int64_t planes, int64_t unit) {
  return {x.matrix.data,
          target.matrix.data,
          x.cols * unit,
          x.rows,
          planes,
          x.matrix.row_stride * unit,
          x.matrix.batch_stride * unit,
          target.matrix.row_stride * unit};
}

}  // namespace

Order Operand::order(int64_t align) const {
  const auto aligned = [&](int64_t stride) { return stride * item_size % align == 0; };
  const auto& [data, row_stride, col_stride, batch_stride] = matrix;
  if (reinterpret_cast<uintptr_t>(data) % align || !aligned(batch_stride)) return Order::neither;
  if (col_stride == 1 && row_stride >= cols && aligned(row_stride)) return Order::row;
  if (row_stride == 1 && col_stride >= rows && aligned(col_stride)) return Order::col;
  return Order::neither;
}

Order Operand::final_order() const {
  if (order(kTmaAlign) != Order::neither) return order(kTmaAlign);
  return order() == Order::col ? Order::col : Order::row;
}

bool Operand::straddles() const {
  const bool in_place = item_size != 4 && order(kTmaAlign) != Order::neither;
  return in_place && std::max(matrix.row_stride, matrix.col_stride) * item_size % kCacheLine;
}

Operand empty_like(Workspace& workspace, Operand x, int64_t planes, int64_t align) {
  const int64_t pitch = ceil_div(x.cols * x.item_size, align) * align / x.item_size;
  x.matrix = {workspace.take(planes * x.rows * pitch * x.item_size), pitch, 1,
              planes > 1 ? x.rows * pitch : 0};
  return x;
}

void gather(const Operand& x, const Matrix& target, int64_t planes, void* stream, const int64_t* ids,
            int64_t from_rows) {
  const GatherArgs args{x.matrix, target, ids,         ids ? from_rows : x.rows, x.rows,
                        x.cols,   planes, x.item_size, stream};
  check_status(speedtrap_gather(&args, kFp32));
}

Operand gathered(Workspace& workspace, const Operand& x, int64_t align, const int64_t* ids,
                 int64_t from_rows) {
  const Operand copy = empty_like(workspace, x, planes_of(x), align);
  gather(x, copy.matrix, planes_of(x), workspace.stream(), ids, from_rows);
  return copy;
}

Operand row_major(Workspace& workspace, const Operand& x) {
  const bool as_it_is = x.order() == Order::row && x.transposed().order() == Order::col;
  return as_it_is ? x : gathered(workspace, x, kTmaAlign);
}

void realign(Workspace& workspace, Operand& a, bool copy_a, Operand& b, bool copy_b) {
  LinesArgs args{{}, nullptr, workspace.stream()};
  int jobs = 0;
  const auto replace = [&](Operand& x) {
    const Order order = x.order();
    if (order == Order::neither) return void(x = gathered(workspace, x, kCacheLine));
    const Operand rows = order == Order::col ? x.transposed() : x;
    const Operand copy = empty_like(workspace, rows, planes_of(x), kCacheLine);
    args.operands[jobs++] = lines_of(rows, copy, planes_of(x), x.item_size);
    x = order == Order::col ? copy.transposed() : copy;
  };
  if (copy_a) replace(a);
  if (copy_b) replace(b);
  if (jobs) check_status(speedtrap_realign(&args, kFp32));
}

int32_t* split(Workspace& workspace, Operand& a, Operand& b) {
  LinesArgs args{{}, static_cast<int32_t*>(workspace.take(4)), workspace.stream()};
  const auto replace = [&](Operand& x, Lines& job) {
    const Order order = x.order();
    if (order == Order::neither) x = gathered(workspace, x, kTmaAlign);
    const Operand rows = order == Order::col ? x.transposed() : x;
    const Operand pieces =
        empty_like(workspace, {{}, rows.rows, rows.cols, x.batch, 2}, 3 * x.batch, kCacheLine);
    job = lines_of(rows, pieces, x.batch, 1);
    x = order == Order::col ? pieces.transposed() : pieces;
  };
  replace(a, args.operands[0]);
  replace(b, args.operands[1]);
  check_status(speedtrap_split(&args, kFp32));
  return args.flag;
}

}  // namespace speedtrap::api::gpu
