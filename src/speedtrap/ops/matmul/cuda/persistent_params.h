// What the persistent GEMM's host code (persistent.cpp) and device code tell each other.
//
// A job is one tile of c for each block of a cluster, over all of K or over one split of it. A
// step is one stage of the mainloop: 128 bytes of K.
#pragma once

#include "native/cuda/output.h"
#include "native/cuda/tile_order.cuh"
#include "ops/matmul/cuda/operands.h"
#include "ops/matmul/cuda/prefetch.h"

namespace speedtrap::cuda {

constexpr int kMostMultiprocessors = 144, kLargestCluster = 8;

// What a build does with GemmArgs::aux, the epilogue's auxiliary matrix z, which has c's type. For a
// gated product, z has the columns of the gate and then those of the up projection.
enum class Aux {
  none,
  kept,            // z receives what the activation is applied to.
  residual,        // z is added to the rounded c. There is no activation.
  gradient,        // c is multiplied by the activation's derivative at z.
  gated_gradient,  // The product is the gradient of a gated result, and c becomes that of z.
};

// What the macros of one build came to. persistent_config.cuh explains each.
struct PersistentTraits {
  BoxShape a, b;
  int tile_m, tile_n, out_cols, threads, shared_bytes;
  int out_item_size, store_rows;  // The second is the height of a TMA store; 0 if there are none.
  Aux aux;
  bool gated, swapped, aligned_c, from_pieces, stream_k, can_narrow;
};

constexpr int kMostSegments = 12;
constexpr int kWhole = 0, kOwner = 1, kFirstPeer = 2;  // Indices of StreamK::segments.
constexpr int kFlagBytes = 2048;  // At the start of the workspace. The partial sums follow.
static_assert(kFlagBytes >= kMostMultiprocessors * sizeof(uint64_t));

// Stream-K shares out the K of a last wave that has too few jobs to fill the GPU.
//
// Each such job is cut along K into segments. Its owner runs the first; its peers run the others,
// and leave their partial sums in a workspace. The owner's segment is longer, so that those sums
// have arrived when it is done. It adds them in a fixed order and writes the result. Clusters that
// run the same segment of different jobs stay in step, and so share their loads in L2.
//
// Peers never wait, and their blocks are launched before the owners', so the launch cannot deadlock
// even if it does not fit on the GPU at once.
struct StreamK {
  struct Segment {
    int first_step, steps, clusters;
  };
  struct Assignment {
    uint8_t segment, job;  // A cluster that takes no part has the job `jobs`.
  };

  int jobs, peers;  // Each job has that many peers.
  Segment segments[kMostSegments + 1];
  Assignment assignments[kMostMultiprocessors];
  // Sums are ready when their flag holds the token. The owner clears it, for a graph's next replay.
  uint64_t *flags, token;
};

// The host locates each cluster's first job, since divisions would delay the first load.
struct alignas(4) FirstJob {
  uint8_t index, row, col, plane;
};

// Blocks whose tiles lie side by side, and which load what they have in common for each other. Each
// count is a power of two. Ranks run down the rows first.
struct ClusterShape {
  uint8_t rows = 1, cols = 1, size = 1, rows_log2 = 0, size_log2 = 0;

#ifdef __CUDACC__
  SPEEDTRAP_DEVICE int index() const { return blockIdx.x >> size_log2; }
  SPEEDTRAP_DEVICE int my_rank() const { return blockIdx.x & (size - 1); }
  SPEEDTRAP_DEVICE int my_row() const { return blockIdx.x & (rows - 1); }
  SPEEDTRAP_DEVICE int my_col() const { return my_rank() >> rows_log2; }
#endif
};

// `Tail` is a StreamK, the TensorMap of an auxiliary matrix, or a char. The driver copies only as much
// as a build takes.
template <class Out, class Tail>
struct PersistentParams {
  OperandShape a, b;  // From here to `cluster` is one line of the constant cache.
  Divisor splits;
  unsigned jobs;    // Those that are run whole. Stream-K's are numbered after them.
  int steps;        // In one job.
  int piece_steps;  // In all of K.
  int hints, tile_cols;
  ClusterShape cluster;
  Prefetch prefetch;
  Divisor tiles;
  PreparedTileOrder order;
  Output<Out> out;
  Epilogue epilogue;
  int stagger;  // In steps: see kStaggers in persistent_config.cuh.
  const int32_t* flag;
  FirstJob first[kMostMultiprocessors];
  OperandMaps a_maps, b_maps;
  TensorMap c;
  Tail tail;
};

}  // namespace speedtrap::cuda
