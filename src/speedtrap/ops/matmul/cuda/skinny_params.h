// What the skinny GEMM's host code (skinny.cpp) and device code tell each other.
#pragma once

#include "native/cuda/output.h"
#include "ops/matmul/cuda/operands.h"

namespace speedtrap::cuda {

constexpr int kMostSplits = 8;

// What the macros of one build came to.
struct SkinnyTraits {
  BoxShape a, b;
  int tile_m, out_cols, threads;
  int stage_bytes, barrier_bytes, fewest_stages, most_stages;
  bool gated;
};

// A step is one stage of the mainloop: 128 bytes of K.
template <class Out>
struct SkinnyParams {
  OperandShape a, b;
  int splits, stages, hints;
  int first_steps[kMostSplits + 1];  // Of each split of K.
  Output<Out> out;
  Epilogue epilogue;
  OperandMaps a_maps, b_maps;
};

}  // namespace speedtrap::cuda
