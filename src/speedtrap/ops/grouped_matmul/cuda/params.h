// What grouped.cpp and grouped.cu tell each other.
#pragma once

#include "native/cuda/output.h"

namespace speedtrap::cuda {

constexpr int kMostGroups = 1024;

// What the macros of one build came to.
struct GroupedTraits {
  BoxShape a, b;
  int tile_m, tile_n, threads, shared_bytes, blocks_per_sm;
};

template <class T>
struct GroupedParams {
  TensorMap a, b;
  Output<T> out;
  const int32_t* ends;
  int groups, k;
};

}  // namespace speedtrap::cuda
