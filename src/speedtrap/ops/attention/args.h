// The shape rule of attention (see library/shapes.py), and the arguments of its native kernels.
#pragma once

#include "native/abi.h"

namespace speedtrap {

inline constexpr char kAttentionShapes[] =
    "q[batch, heads, queries, size], k[batch, key_heads, keys, size], "
    "v[batch, key_heads, keys, size], int key_range[batch, ends] -> out[batch, heads, queries, "
    "size]";

// A (batch, heads, rows, size) tensor whose last stride is 1. Strides count elements; they and the
// address are multiples of 16 bytes. In a paged cache, a page takes the place of a batch item.
struct Heads {
  void* data;
  int64_t batch_stride, head_stride, row_stride;
};

// A vector or a matrix of int32 or int64. `data` is null if the call has none.
struct Integers {
  const void* data;
  int64_t row_stride, col_stride;
  int32_t are_64_bit;
};

// out = softmax(scale * q @ k^T) @ v, over the keys that a query sees; zeros if it sees none.
//
// Query head h reads key head h / (heads / key_heads). The last query of a sequence stands at its
// last key that counts, and a query sees from `before` keys ahead of its own place to `after` keys
// behind it. So `after` is 0 under a causal mask; with no limit, either is queries + keys.
struct AttentionArgs {
  Heads q, k, v, out;
  int32_t batch, heads, key_heads, queries, keys, size;
  int32_t before, after;
  float scale;
  float softcap;       // If not 0, each scaled score s becomes softcap * tanh(s / softcap).
  Integers key_range;  // (batch, 2): the first key that counts, and the end.
  int32_t dtype, threads;
  void* stream;
  float* lse;  // If not null, (batch, heads, queries): the log of each row's sum of exponentials.

  // packed_attention: `batch` is 1, and each of `sequences` has its rows between two offsets.
  Integers q_offsets, k_offsets;
  int32_t sequences;

  // paged_attention: `keys` is how many a row of the table has room for.
  Integers page_table, key_lengths;
  int32_t pages, page_size;
};

}  // namespace speedtrap
