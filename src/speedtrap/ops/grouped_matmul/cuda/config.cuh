// One build of the grouped GEMM: its macros, and the shared memory that follows from them.
#pragma once

#include <algorithm>

#include "native/cuda/pipeline.cuh"
#include "native/cuda/store.cuh"
#include "ops/grouped_matmul/cuda/schedule.cuh"
#include "ops/matmul/cuda/loader.cuh"

namespace speedtrap::cuda {
namespace {

using T = DTYPE;
constexpr bool kAlongK = ALONG_K;
constexpr bool kGathers = GATHERS;  // Rows of a come by index, which takes cp.async and not TMA.
constexpr int kTileM = TILE_M, kTileN = TILE_N;
static_assert(!kGathers || !kAlongK);

// A build for few rows is limited by memory. It has two blocks on each SM, and jobs of equal cost.
constexpr bool kForFewRows = kTileM == 64;
constexpr int kConsumers = kForFewRows ? 1 : 2, kConsumerWarps = 4 * kConsumers;
constexpr int kThreads = (kConsumers + 1) * kWarpgroup, kBlocksPerSm = kForFewRows ? 2 : 1;
constexpr int kAccumulators = kTileM / 64 / kConsumers;  // Consumers take blocks of 64 rows in turn.

// Rows of a are loaded a box at a time, and only as far as the group reaches. The rest of the tile
// keeps whatever it held, and feeds only results that are not stored.
constexpr int kRowsOfBox = kForFewRows ? 16 : 64;
using TileA = Tile<T, kTileM, kAlongK ? Major::kMN : Major::kK, kTileM / kRowsOfBox>;

// In a gated product, the two halves of a tile are the same columns of the two halves of b.
constexpr Major kMajorOfB = major_of_b(Order::B_ORDER);
constexpr int kHalves = kMajorOfB == Major::kK || kTileN > 64 ? 2 : 1;
using TileB = Tile<T, kTileN, kMajorOfB, kHalves>;
static_assert(!kAlongK || !TileB::kKMajor);

struct Stage {
  TileA a;
  TileB b;
};

using Schedule = GroupedSchedule<kTileM, kAlongK>;
constexpr int kRoom = (kMostSharedBytes + 1024) / kBlocksPerSm - 3072 - sizeof(Schedule) -
                      kConsumerWarps * sizeof(Patch<T>);
constexpr int kStages = std::min<int>(8, kRoom / sizeof(Stage));

// The numbers of a block's next jobs, on their way from the thread that draws them to the other
// producers. Each job takes a stage at least, so that thread cannot lap this ring.
constexpr int kTickets = kStages + 2;

struct Shared {
  Stage stages[kStages];
  Patch<T> patches[kConsumerWarps];
  Schedule schedule;
  Pipeline<kStages> pipeline;
  GroupedJob jobs[kStages];  // The one that starts at each stage. After the last, its group is -1.
  Barrier ticket_arrived[kTickets];
  int tickets[kTickets];
};
static_assert(sizeof(Shared) <= (kMostSharedBytes + 1024) / kBlocksPerSm - 1024);

using Params = GroupedParams<T>;

SPEEDTRAP_DEVICE int out_cols(const Params& p) { return !kAlongK && p.gate ? kTileN / 2 : kTileN; }
SPEEDTRAP_DEVICE int first_col(const Params& p, const GroupedJob& job) { return job.column * out_cols(p); }

}  // namespace
}  // namespace speedtrap::cuda
