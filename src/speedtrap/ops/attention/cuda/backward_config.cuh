// The macros of a build of backward.cu, and its shared memory.
//
//   DTYPE, SIZE, CAPPED  as in forward.cu
//   DQ, DK, DV           the gradients that it computes
//   BLOCK, STAGES        the streamed rows of a step, and how many such blocks shared memory holds
#pragma once

#include "ops/attention/cuda/epilogue.cuh"
#include "ops/attention/cuda/kernel_params.h"
#include "ops/attention/cuda/row_tile.cuh"
#include "ops/attention/cuda/scheduler.cuh"
#include "ops/attention/cuda/ping_pong.cuh"

namespace speedtrap::flash {
namespace {

using T = DTYPE;
using KeptTile = RowTile<T, 64, SIZE>;
using StreamedTile = RowTile<T, BLOCK, SIZE>;

constexpr bool kKeepsKeys = DK || DV;  // And values; else it keeps queries and their gradients.
constexpr bool kAddsToDq = kKeepsKeys && DQ;  // In global memory, since many blocks have a share.
constexpr bool kNeedsDs = DQ || DK;         // The gradient of the scores.
constexpr int kConsumers = 2;  // Warpgroups, each of which keeps 64 rows.
constexpr int kWarps = 4 * kConsumers, kThreads = (kConsumers + 1) * kWarpgroup;
static_assert(!kAddsToDq || SIZE <= 128);

// A consumer that adds to dq keeps its ping-pong turn until it has the gradient of the scores, so
// that the other's three products run under its exponentials. Otherwise turns pay only at the
// largest head size, and last while the first two products are issued.
constexpr bool kPingPong = kAddsToDq || SIZE == 256;

// Two floats for each query: the log2 of its sum of exponentials, and the dot product of its output
// with that output's gradient. Each kind has an array, whose order within 16 queries lets a thread
// read those of its four columns at once.
SPEEDTRAP_DEVICE int statistic_place(int row) {
  return (row & ~15) + (row & 6) * 2 + (row & 8) / 4 + (row & 1);
}

// The number, within the workspace, of the first block of a sequence in one head.
SPEEDTRAP_DEVICE int64_t first_block_of(const BackwardArgs& args, int batch, int head, int sequence,
                                        int begin) {
  const int rows = kKeepsKeys ? BLOCK : args.block_rows;
  return (int64_t{batch} * args.call.heads + head) * args.blocks + unsigned(begin) / rows +
         sequence;
}

SPEEDTRAP_DEVICE float* dots_of(const BackwardArgs& args) {
  return args.statistics +
         int64_t{args.call.batch} * args.call.heads * args.blocks * args.block_rows;
}

// A consumer's share of a block of dq, transposed: 64 of its columns by this many of its rows.
constexpr int kDqRows = SIZE == 64 ? BLOCK / 2 : BLOCK;
constexpr int kDsBuffers = 3;

template <bool Present>
struct DqBuffers {};

template <>
struct DqBuffers<true> {
  RowTile<T, BLOCK, 128> ds[kDsBuffers];  // A row for each query, and a column for each key.
  float4 sums[kWarps][kDqRows / 8][32];   // On their way to global memory.
};

struct Tiles {
  KeptTile kept[1 + kNeedsDs][kConsumers];
  StreamedTile streamed[2][STAGES];
};

constexpr int kKeptPipelines = kAddsToDq ? 1 : kConsumers;  // dq is a sum over all the kept keys.
constexpr bool kStaged = sizeof(Tiles) + sizeof(DqBuffers<kAddsToDq>) + kWarps * sizeof(Patch<T>) +
                             2 * STAGES * BLOCK * sizeof(float) + 1024 <= kMostSharedBytes;

// Index 0 is k or q, and index 1 is v or the output's gradient.
struct Shared : Tiles, DqBuffers<kAddsToDq>, Staging<T, kWarps, kStaged> {
  alignas(16) float statistics[STAGES][2][BLOCK];  // Of streamed queries. They come with index 0.
  Pipeline<1> kept_pipeline[kKeptPipelines];
  Pipeline<STAGES> streamed_pipeline[2];
  Barrier ds_written[kDsBuffers];
  JobRing jobs;
};
static_assert(sizeof(Shared) <= kMostSharedBytes);

// A job that keeps keys streams the queries of this many heads, one head after the other.
SPEEDTRAP_DEVICE int heads_of_a_job(const BackwardArgs& args) {
  return kKeepsKeys ? unsigned(args.call.heads) / unsigned(args.call.key_heads * args.head_splits)
                    : 1;
}

}  // namespace
}  // namespace speedtrap::flash
