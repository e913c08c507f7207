// Tensor maps: how the host describes a tensor to the tensor memory accelerator (TMA).
#pragma once

#include <cuda.h>

#include "native/cuda/types.h"
#ifndef __CUDACC_RTC__
#include "native/host/driver.h"
#endif

namespace speedtrap::cuda {

// For a kernel's parameters. CUDA 12 aligns CUtensorMap to 64 bytes and CUDA 13 to 128, and a
// launcher and its cubin must agree on a struct's layout whichever headers built each.
struct alignas(128) TensorMap : CUtensorMap {};

constexpr int kLineBytes = 128;  // The width of a box. Its lines are swizzled in groups of eight.

// The corner of a box, which is what one TMA instruction copies.
struct Box {
  int x, line, plane = 0;
};

// `planes` matrices, each of `lines` lines of `width` contiguous elements. Strides count elements;
// they and the address must be multiples of 16 bytes.
struct Extent {
  int64_t width, lines, line_stride, planes = 1, plane_stride = 0;
};

// A GEMM's operand in global memory: `edge` rows of A or columns of B, each `depth` long.
struct Operand {
  const void* data;
  int64_t edge, depth, edge_stride, depth_stride, planes = 1, plane_stride = 0;
};

// The boxes in which a tile loads an operand. Their lines run along K if `k_major`.
struct BoxShape {
  int item_size, k_major, lines;
};

#ifndef __CUDACC_RTC__
// Describes a tensor whose boxes hold `box_lines` lines of 128 bytes. With `rounds`, fp32 values
// are loaded as tf32.
inline int make_tensor_map(CUtensorMap* map, const void* data, int item_size, const Extent& extent,
                           int box_lines, bool rounds = false) {
  const int64_t plane_stride = extent.planes > 1 ? extent.plane_stride : extent.line_stride;
  const cuuint64_t sizes[] = {cuuint64_t(extent.width), cuuint64_t(extent.lines),
                              cuuint64_t(extent.planes)};
  const cuuint64_t strides[] = {cuuint64_t(extent.line_stride * item_size),
                                cuuint64_t(plane_stride * item_size)};
  const cuuint32_t box[] = {cuuint32_t(kLineBytes / item_size), cuuint32_t(box_lines), 1};
  const cuuint32_t steps[] = {1, 1, 1};
  const auto type = item_size == 1   ? CU_TENSOR_MAP_DATA_TYPE_UINT8
                    : item_size == 2 ? CU_TENSOR_MAP_DATA_TYPE_UINT16
                    : rounds         ? CU_TENSOR_MAP_DATA_TYPE_TFLOAT32
                                     : CU_TENSOR_MAP_DATA_TYPE_UINT32;
  SPEEDTRAP_TRY(host::ensure_context());
  const int status =
      SPEEDTRAP_CU(cuTensorMapEncodeTiled, map, type, 3, const_cast<void*>(data), sizes, strides,
                   box, steps, CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
                   CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  return status == CUDA_ERROR_INVALID_VALUE ? kUnsupported : status;
}

template <class T>
int make_tensor_map(CUtensorMap* map, const T* data, const Extent& extent, int box_lines) {
  return make_tensor_map(map, data, sizeof(T), extent, box_lines);
}

inline int make_tensor_map(CUtensorMap* map, const Operand& x, const BoxShape& box) {
  if ((box.k_major ? x.depth_stride : x.edge_stride) != 1) return kUnsupported;
  const Extent extent = box.k_major
                            ? Extent{x.depth, x.edge, x.edge_stride, x.planes, x.plane_stride}
                            : Extent{x.edge, x.depth, x.depth_stride, x.planes, x.plane_stride};
  return make_tensor_map(map, x.data, box.item_size, extent, box.lines, box.item_size == 4);
}
#endif

}  // namespace speedtrap::cuda
