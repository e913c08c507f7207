// One build of the persistent GEMM: its macros, and the shared memory that follows from them.
#pragma once

#include <algorithm>

#include "native/cuda/dependent_launch.cuh"
#include "native/cuda/pipeline.cuh"
#include "native/cuda/store.cuh"
#include "ops/matmul/cuda/epilogue.cuh"
#include "ops/matmul/cuda/loader.cuh"
#include "ops/matmul/cuda/persistent_params.h"

#ifndef AUX
#define AUX none
#endif

namespace speedtrap::cuda {
namespace {

// How the consumers keep the tensor cores busy while results are written.
enum class Schedule {
  plain,     // They share a tile, and write it when it is done.
  deferred,  // They share a tile, and write it from spare registers during the next one.
  pingpong,  // Each has a tile of its own, and writes it while the other multiplies.
  promoted,  // As plain, but each stage's products are added to the sums in full fp32 precision.
};

using In = DTYPE;
using Out = OUT;  // fp32 also serves for the partial sums of a split K.
constexpr int kTileM = TILE_M, kTileN = TILE_N;
constexpr int kConsumers = CONSUMERS;  // Warpgroups.
constexpr Schedule kSchedule = Schedule::SCHEDULE;
constexpr Fusion kFusion = Fusion::FUSION;
constexpr bool kAlignedC = ALIGNED_C;  // TMA can address the rows of c, and they end on 16 bytes.
constexpr bool kFromPieces = PIECES;  // Each operand is three bf16 planes that sum to fp32 values.

// The kernel works on the transposed product: its A is b, and its rows are the columns of c. Only
// a tile's width can be any multiple of 8, and this turns that freedom to the rows of c.
constexpr bool kSwapped = SWAPPED;
static_assert(!kSwapped || ((kAlignedC || sizeof(Out) == 4) && kFusion == Fusion::none));

// A launch may leave the last 8 columns out of every tile, which spares a build for that width.
constexpr bool kCanNarrow = kAlignedC && kTileN % 64 && kSchedule == Schedule::deferred;

constexpr Aux kAux = Aux::AUX;
constexpr bool kKeeps = kAux == Aux::kept, kReadsAux = kAux > Aux::kept;
static_assert(kAux == Aux::none || (kAlignedC && !kSwapped && kTileN % 128 == 0 && !STREAM_K));

constexpr bool kStreamK = STREAM_K;  // See persistent_params.h.
static_assert(!kStreamK || (kSchedule != Schedule::pingpong && !kFromPieces));

// Named barriers. Those in the plural are one for each consumer.
constexpr int kStartBarrier = 1, kTeamBarrier = 2, kTurnBarriers = 3, kWarpgroupBarriers = 5;
constexpr bool kPingPong = kSchedule == Schedule::pingpong, kGated = kFusion == Fusion::gated;
constexpr bool kDefers = kSchedule == Schedule::deferred;
constexpr int kThreads = (kConsumers + 1) * kWarpgroup;
constexpr int kTeam = kPingPong ? 1 : kConsumers;  // Consumers that share a tile.
constexpr int kAccumulators = kTileM / kTeam / 64;  // For each consumer.
constexpr int kOutCols = kGated ? kTileN / 2 : kTileN;

// When all blocks finish at once, writing their last tiles takes as long as several steps. So consumers
// that share a tile run its last steps one after the other, from the ring of stages, and the results
// of each are on their way while the next multiplies. Stream-K needs the stages for its partial sums.
constexpr bool kStaggers = kTeam > 1 && !kStreamK;

// Blocks in a row of the cluster share a tile of A, and those in a column share one of B.
constexpr Major kMajors[] = {major_of_a(Order::A_ORDER), major_of_b(Order::B_ORDER)};
using TileA = Tile<In, kTileM, kMajors[kSwapped]>;
using TileB = Tile<In, kTileN, kMajors[!kSwapped], kGated ? 2 : 1>;
static_assert(!kGated || TileB::kKMajor);

struct Stage {
  TileA a;
  TileB b;
};

// Results reach global memory through patches: small staging buffers, each of one warp. There are
// as many stages as fit beside one patch a warp, and then a second patch if there is room.
using Narrow = std::conditional_t<sizeof(Out) == 2, Out, bf16>;  // fp32 builds use no patches.
using OutPatch = Patch<Narrow>;
constexpr int kRoom = kMostSharedBytes - 1024, kPatchesBytes = 4 * kConsumers * sizeof(OutPatch);
constexpr int kFewestPatches = kAux == Aux::none ? 1 : 2;
constexpr int kStages = std::min<int>(12, (kRoom - kFewestPatches * kPatchesBytes) / sizeof(Stage));
constexpr int kPatches = std::min<int>(2, (kRoom - kStages * sizeof(Stage)) / kPatchesBytes);

struct Shared {
  Stage stages[kStages];
  OutPatch patches[kPatches][4 * kConsumers];
  Pipeline<kStages, kLargestCluster> pipeline;
  Barrier aux_arrived[4 * kConsumers];  // In a warp's patches.
};

using Tail = std::conditional_t<kAux != Aux::none, TensorMap, char>;
using Params = PersistentParams<Out, std::conditional_t<kStreamK, StreamK, Tail>>;
using Sums = Accumulator<kTileN>[kAccumulators];

SPEEDTRAP_DEVICE int tile_cols(const Params& p) { return kCanNarrow ? p.tile_cols : kOutCols; }

SPEEDTRAP_DEVICE void release(const Params& p, Shared& shared, int stage) {
  shared.pipeline.release(stage, p.cluster.size);
}

// split.cu may have left the product to another kernel.
SPEEDTRAP_DEVICE bool has_work(const Params& p) {
  if constexpr (!kFromPieces) return true;
  wait_for_earlier_kernels();
  return !*p.flag;
}

// Each warp of the producers' warpgroup calls this once, before it touches a barrier.
SPEEDTRAP_DEVICE bool await_start(const Params& p, bool clustered) {
  clustered ? await_cluster() : sync_threads(kStartBarrier, kThreads);
  return has_work(p);
}

}  // namespace
}  // namespace speedtrap::cuda
