// The parameters of the forward and backward kernels, and what a build tells its launcher.
#pragma once

#include "native/cuda/tile_order.cuh"
#include "ops/attention/cuda/job_order.h"
#include "ops/attention/cuda/params.h"
#include "ops/attention/cuda/row_map.h"

namespace speedtrap::flash {

struct ForwardParams {
  RowMap q, k, v;
  AttentionArgs call;
  JobOrder order;
  cuda::Divisor page_size;
  int box_rows;  // Of the maps of k and v. In a paged cache it divides both a page and a block.
};

struct BackwardParams {
  RowMap q, k, v, grad;
  BackwardArgs args;
  JobOrder order;
};

struct Traits {
  int tile_rows, block_rows;  // Kept in shared memory; streamed past them in each step.
  int threads, shared_bytes;
  int keeps_keys, adds_to_dq;  // Of a backward build.
};

constexpr int kHelperThreads = 256;  // Of the kernels that run before and after the main ones.

}  // namespace speedtrap::flash
