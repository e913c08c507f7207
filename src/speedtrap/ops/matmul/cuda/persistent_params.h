// What the persistent GEMM's host code (persistent.cpp) and device code tell each other.
//
// A job is one tile of c for each block of a cluster, over all of K or over one split of it. A
// step is one stage of the mainloop: 128 bytes of K.
#pragma once

#include <type_traits>

#include "native/cuda/output.h"
#include "native/cuda/tile_order.cuh"
#include "ops/matmul/cuda/operands.h"

namespace speedtrap::cuda {

constexpr int kMostMultiprocessors = 144;

// What the macros of one build came to. persistent_config.cuh explains each.
struct PersistentTraits {
  BoxShape a, b;
  int tile_m, tile_n, out_cols, cluster_m, cluster_n, threads, shared_bytes;
  int out_item_size, store_rows;  // The second is the height of a TMA store; 0 if there are none.
  bool gated, swapped, aligned_c, from_pieces, stream_k;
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

template <class Out, bool WithStreamK>
struct PersistentParams {
  OperandMaps a, b;
  TensorMap c;
  Output<Out> out;
  Epilogue epilogue;
  PreparedTileOrder order;
  Divisor tiles, splits;
  unsigned jobs;    // Those that are run whole. Stream-K's are numbered after them.
  int steps;        // In one job.
  int piece_steps;  // In all of K.
  int a_batched, b_batched, hints;
  uint8_t first_job[kMostMultiprocessors];  // Of each cluster.
  const int32_t* flag;
  // Last, so that a build without it takes a prefix of the struct.
  std::conditional_t<WithStreamK, StreamK, char> stream_k;
};

}  // namespace speedtrap::cuda
