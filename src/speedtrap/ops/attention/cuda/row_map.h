// A tensor map whose loads end at any row that the kernel names.
//
// Rows past the end of a sequence must arrive as zeros: a weight of 0 would not cancel a NaN in v.
// TMA fills in zeros only past the bounds of its map, so the map has two axes for rows, with the
// same stride. The first is one box long. A load of n rows starts n before its end, and makes up
// for that on the second.
#pragma once

#include "native/cuda/tensor_map.h"
#include "ops/attention/args.h"

namespace speedtrap::flash {

constexpr int kPanelCols = cuda::kLineBytes / 2;  // The width of a box.

#ifndef __CUDACC_RTC__
inline int make_row_map(CUtensorMap* map, const Heads& x, int batch, int heads, int rows, int size,
                        int box_rows) {
  const cuuint64_t row_bytes = 2 * x.row_stride;
  const cuuint64_t sizes[] = {cuuint64_t(size), cuuint64_t(box_rows), cuuint64_t(rows) + 1,
                              cuuint64_t(heads), cuuint64_t(batch)};
  const cuuint64_t strides[] = {row_bytes, row_bytes, cuuint64_t(2 * x.head_stride),
                                cuuint64_t(2 * x.batch_stride)};
  const cuuint32_t box[] = {kPanelCols, cuuint32_t(box_rows), 1, 1, 1}, steps[] = {1, 1, 1, 1, 1};
  // No address before x.data is ever read.
  const uintptr_t base = reinterpret_cast<uintptr_t>(x.data) - box_rows * row_bytes;
  const int status = SPEEDTRAP_CU(
      cuTensorMapEncodeTiled, map, CU_TENSOR_MAP_DATA_TYPE_UINT16, 5, reinterpret_cast<void*>(base),
      sizes, strides, box, steps, CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
      CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  return status == CUDA_ERROR_INVALID_VALUE ? kUnsupported : status;
}
#endif

}  // namespace speedtrap::flash
