// How a row is dealt out to a GPU's threads, so that all of it stays in registers.
#pragma once

#include <algorithm>

#include "native/abi.h"

namespace speedtrap::rowwise {

constexpr int kMostThreads = 512, kMostBlocks = 16;
constexpr int kShortRowThreads = 128;  // In a block that takes several rows.

// How a thread reaches its elements. kRagged takes any length and address, and still moves whole
// vectors within a row. kScalars takes them too, and deals out a row alike at every address.
enum Access { kAligned, kRagged, kScalars };

// What a build tells its launcher.
struct Traits {
  int most_blocks;        // Of a cluster.
  int resident_warps[3];  // On a multiprocessor, for each Access, with 8 vectors a thread.
};

// When a block asks memory for what.
struct Schedule {
  int rows_ahead;      // It has its part of the row so much later brought into L2; 0 for none.
  int staggered_rows;  // Up to that row, it starts late by its row's number
  int cycles_per_row;  // times this.
};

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

// What a plan must fit into.
struct Room {
  int most_blocks, resident_warps, multiprocessors;

  int resident_blocks(const Plan& plan) const { return resident_warps * 32 / plan.threads; }
  int resident_rows(const Plan& plan) const {
    return resident_blocks(plan) * multiprocessors / plan.blocks;
  }
};

// The fewest threads that hold a row of `length` vectors in that way.
inline Plan dealt(int64_t length, int vectors, int blocks) {
  const int needed = std::min<int64_t>(ceil_div(length, vectors * blocks), kMostThreads);
  int threads = blocks > 1 ? 32 : 1;
  while (threads < needed) threads += std::min(threads, 32);
  return {vectors, threads, blocks};
}

// A row that is too long for a small block. Registers are all that holds data in flight, so this is
// the cluster of which a GPC holds the most. Each further block of a cluster costs a little, a block
// needs others on its multiprocessor to overlap with, and very small blocks gain nothing.
inline Plan plan_for_long_rows(int64_t length, const Room& room) {
  constexpr int kGpcMultiprocessors = 16, kMostUsefulBlocks = 6;
  Plan best = dealt(length, 8, room.most_blocks);
  double best_score = 0;
  for (int blocks = 1; blocks <= room.most_blocks; ++blocks) {
    const Plan plan = dealt(length, 8, blocks);
    const int resident = std::min(room.resident_blocks(plan), kMostUsefulBlocks);
    const int clusters = kGpcMultiprocessors * resident / blocks;
    const double score = clusters * (1 - 0.3 / resident) * (1 - 0.01 * blocks);
    if (length <= plan.capacity() && score > best_score) best = plan, best_score = score;
  }
  return best;
}

// `scarce` rows are too few to fill the GPU, and are spread out. A row beyond the capacity of the
// plan is read twice, a few vectors a thread at a time.
inline Plan plan_for(int64_t length, bool scarce, const Room& room) {
  if (!scarce && length > 1024) return plan_for_long_rows(length, room);
  if (length > std::min(8192, 4 * kMostThreads * room.most_blocks))
    return dealt(length, 8, room.most_blocks);
  int blocks = 1;
  while (scarce && blocks < std::min(8, room.most_blocks) && length > blocks * 4 * 128) blocks *= 2;
  return dealt(length, length <= 16 ? 2 : 4, blocks);
}

// Memory is idle for a block while it computes, unless it has asked for a later row. And rows that
// all arrive at once are all written at once: started in turn, at a pace that even L2 cannot
// exceed, the first are written while the last are read.
inline Schedule schedule_for(const Plan& plan, int64_t rows, int64_t length, const Room& room) {
  constexpr int kVectorsAhead = 3000, kVectorsPerCycle = 2;  // Both for each multiprocessor.
  if (plan.vectors < 8 || length > plan.capacity()) return {};
  const int resident = room.resident_rows(plan);
  const int ahead = rows > resident ? ceil_div(kVectorsAhead * room.multiprocessors, length) : 0;
  return {ahead, resident, int(length / (kVectorsPerCycle * room.multiprocessors))};
}
#endif

}  // namespace speedtrap::rowwise
