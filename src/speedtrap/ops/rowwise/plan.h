// How a row is dealt out to a GPU's threads, so that all of it stays in registers.
#pragma once

#include <algorithm>

#include "native/abi.h"

namespace speedtrap::rowwise {

constexpr int kMostThreads = 512, kMostBlocks = 16;
constexpr int kShortRowThreads = 128;  // In a block that takes several rows.

#ifndef __CUDACC_RTC__
struct Plan {
  int vectors;  // Of 16 bytes, that each thread holds: 2, 4 or 8.
  int threads;  // Of one block, on one row: a power of two up to 32, or a multiple of 32.
  int blocks;   // On one row. They form a cluster.

  int64_t capacity() const { return int64_t{vectors} * threads * blocks; }
  int rows_per_block() const {
    return threads <= 32 && blocks == 1 ? kShortRowThreads / threads : 1;
  }
};

// The fewest threads that hold a row of `length` vectors in that way.
inline Plan dealt(int64_t length, int vectors, int blocks) {
  const int needed = std::min<int64_t>(ceil_div(length, vectors * blocks), kMostThreads);
  int threads = blocks > 1 ? 32 : 1;
  while (threads < needed) threads += std::min(threads, 32);
  return {vectors, threads, blocks};
}

// `most_blocks` limits the cluster. A row beyond the capacity of the plan is read twice, four
// vectors a thread at a time.
inline Plan plan_for(int64_t rows, int64_t length, int multiprocessors, int most_blocks) {
  const bool scarce = rows * length < int64_t{multiprocessors} * 2048;  // Then spread them out.
  const bool held_in_fours = length <= std::min(scarce ? 16384 : 8192, 4 * kMostThreads * most_blocks);
  const int vectors = length <= 16 ? 2 : held_in_fours ? 4 : 8;
  const int liked_threads = vectors == 8 ? kMostThreads : scarce ? 128 : 256;
  int blocks = 1;
  while (blocks < std::min(8, most_blocks) && length > int64_t{blocks} * vectors * liked_threads)
    blocks *= 2;
  const bool fits = length <= int64_t{blocks} * vectors * kMostThreads;
  return dealt(length, vectors, fits ? blocks : most_blocks);
}
#endif

}  // namespace speedtrap::rowwise
