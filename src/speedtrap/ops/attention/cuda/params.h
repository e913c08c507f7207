// What the attention launchers are given, and what they pass on to their kernels.
#pragma once

#include "ops/attention/args.h"

namespace speedtrap {

constexpr int kCounterBytes = 16;

struct ForwardArgs {
  AttentionArgs call;
  void* counter;  // kCounterBytes of workspace, with any contents.
};

constexpr int kDecodeRows = 16;  // Of one block: queries times the heads that share a key head.

struct DecodeArgs {
  AttentionArgs call;
  float* partials;  // Workspace: kDecodeRows * (size + 4) floats for each of `most_partials`.
  int32_t most_partials;
};

// A backward pass is one to three launches of backward.cu, which share their workspace.
struct BackwardArgs {
  AttentionArgs call;  // As the forward pass left it.
  Heads grad, dq, dk, dv;
  // dk and dv have this many times the heads of k, and the caller adds those of each up.
  int32_t head_splits;
  // Workspace is counted in blocks of `block_rows` queries, of which each head has `blocks`.
  int32_t block_rows, blocks;
  float* statistics;  // 2 * block_rows floats a block.
  float* dq_sums;  // block_rows * padded size floats a block; null if dq has a launch of its own.
  void* counter;
  int32_t is_first;  // This launch fills the workspace.
};

}  // namespace speedtrap
