// What grouped.cpp and grouped.cu tell each other.
#pragma once

#include "native/cuda/output.h"

namespace speedtrap::cuda {

constexpr int kMostGroups = 1024;

// What the macros of one build came to.
struct GroupedTraits {
  BoxShape a, b;
  int tile_m, tile_n, threads, shared_bytes, blocks_per_sm;
  bool gathers;
};

// The rows of a, for the builds that fetch them by index.
struct Gather {
  const int32_t* rows;
  const char* data;
  unsigned count, stride;  // The stride counts 16 bytes.
};

template <class T>
struct GroupedParams {
  Output<T> out;
  const int32_t* ends;
  void* counter;
  int groups, k, gate;
  int across;  // Jobs in a row of tiles.
  Gather gather;
  TensorMap a, b;
};

}  // namespace speedtrap::cuda
