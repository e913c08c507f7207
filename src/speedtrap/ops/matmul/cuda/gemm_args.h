// The arguments of the library's GEMM kernels: a product, what to do with it, and how to run it.
#pragma once

#include "ops/matmul/args.h"

namespace speedtrap {

enum Activation : int32_t { kNoActivation, kRelu, kGelu, kGeluTanh, kSilu };

// c = activation(a @ b * row_scale * col_scale + bias). All zero means c = a @ b.
struct Epilogue {
  const void* bias;  // n contiguous values of c's type.
  const float *row_scale, *col_scale;
  int32_t row_scale_stride, col_scale_stride;  // 0 for one scale in all.
  int32_t activation;
  int32_t gated;  // If set, b has 2n columns and c = silu(left half) * right half.
                  // The one other activation that it can have is kGeluTanh.
};

// A caller that only has a MatmulArgs can write GemmArgs{product}: zero picks each default.
struct GemmArgs {
  MatmulArgs product;
  Epilogue epilogue;
  int32_t splits;  // How many parts K is cut into; with Stream-K, the most segments.
  int32_t band;    // See TileOrder.
  int32_t stages;  // For kernels that do not fix it when they are built.
  int32_t hints;
  int32_t* flag;    // Device memory for the fp32 kernels: see split.cu.
  void* workspace;  // For Stream-K: its flags, and a tile of fp32 for each SM.
  int32_t multiprocessors;  // The number of SMs that these settings were chosen for.
  int32_t cluster_m, cluster_n;  // Tiles whose blocks share loads: 1, 2 or 4 each, and 8 in all.
  int32_t tile_cols;        // Lets persistent.cu use tiles 8 columns narrower than its build's.
  Matrix aux;               // Row-major, for the builds that have an `Aux`.

  SPEEDTRAP_HOST_DEVICE bool suits(int count) const {
    return !multiprocessors || multiprocessors == count;
  }
};

enum Hint : int32_t {
  kEvictA = 1,  // It is read once, so L2 should not keep it.
  kEvictB = 2,
  kGpcByRow = 4,     // The SMs of a GPC work on the same rows of tiles. See placement.h.
  kGpcByColumn = 8,  // They work on the same columns.
  kGpcRows = 16,     // Times 1 to 15, with kGpcByRow: how many rows of tiles a GPC takes.
  kOneWayK = 1024,   // Every tile is summed from the start of K to its end.
};

}  // namespace speedtrap
