// A tensor map whose loads end at any row that the kernel names.
//
// Rows past the end of a sequence must arrive as zeros: a weight of 0 would not cancel a NaN in v.
// TMA fills in zeros only past the bounds of its map, so the map's axis of rows is one box long,
// and a load of n rows starts n before its end. Two more axes hold the low and high bits of an
// offset that moves this window anywhere in the tensor.
//
// That offset is negative for the tensor's first rows, and TMA's 64-bit addresses wrap around.
// Moving the map's own address back instead would fault: a box with zeros touches that address.
#pragma once

#include "native/cuda/tensor_map.h"
#include "ops/attention/args.h"

namespace speedtrap::flash {

constexpr int kPanelCols = cuda::kLineBytes / 2;  // The width of a box.
constexpr int kOffsetBits = 30;  // Of each of the two axes. Offsets count 16 bytes.

struct RowMap {
  cuda::TensorMap map;
  int64_t batch_stride, head_stride, row_stride;  // In units of 16 bytes.
};

#ifndef __CUDACC_RTC__
inline int make_row_map(RowMap* to, const Heads& x, int size, int box_rows) {
  if (x.batch_stride % 8 || x.head_stride % 8 || x.row_stride % 8) return kUnsupported;
  *to = {{}, x.batch_stride / 8, x.head_stride / 8, x.row_stride / 8};
  constexpr cuuint64_t span = cuuint64_t{1} << kOffsetBits;
  const cuuint64_t sizes[] = {cuuint64_t(size), cuuint64_t(box_rows), span, span};
  const cuuint64_t strides[] = {cuuint64_t(2 * x.row_stride), 16, 16 * span};
  const cuuint32_t box[] = {kPanelCols, cuuint32_t(box_rows), 1, 1}, steps[] = {1, 1, 1, 1};
  const int status =
      SPEEDTRAP_CU(cuTensorMapEncodeTiled, &to->map, CU_TENSOR_MAP_DATA_TYPE_UINT16, 4, x.data,
                   sizes, strides, box, steps, CU_TENSOR_MAP_INTERLEAVE_NONE,
                   CU_TENSOR_MAP_SWIZZLE_128B, CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
                   CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  return status == CUDA_ERROR_INVALID_VALUE ? kUnsupported : status;
}
#endif

}  // namespace speedtrap::flash
