#pragma once

#include <optional>

#include "speedtrap/core.h"

namespace speedtrap {
inline namespace v1 {

// The last query of a sequence stands at its last key that counts. One that sees no key gives zeros.
struct AttentionOptions {
  bool causal = false;            // A query sees no key after its own place.
  std::optional<float> scale;     // Of the scores; 1 / sqrt(size) if not given.
  std::optional<int64_t> window;  // A query sees no key that is this many places away, or more.
  std::optional<float> softcap;   // A scaled score s becomes softcap * tanh(s / softcap).
};

// These are forward passes. k and v may have fewer heads than q. Indices are int64, on the device of
// q; bad ones are an Error on the CPU, and a device-side assertion on a GPU. Rows must be contiguous.
// A GPU takes fp16 and bf16, head sizes that are multiples of 8 up to 256, and rows that are aligned
// to 16 bytes.

// out = softmax(scale * q @ k^T) @ v, for tensors of (batch, heads, length, size). `key_range` is
// (batch, 2): the first key that counts, and the end.
SPEEDTRAP_API void attention(const Tensor& q, const Tensor& k, const Tensor& v,
                             const std::optional<Tensor>& key_range, const Tensor& out,
                             const AttentionOptions& how = {}, const Options& options = {});

// The same within each of several sequences, for tensors of (tokens, heads, size). Sequence i has
// the rows from offsets[i] up to offsets[i + 1].
SPEEDTRAP_API void packed_attention(const Tensor& q, const Tensor& k, const Tensor& v,
                                    const Tensor& q_offsets, const Tensor& k_offsets,
                                    const Tensor& out, const AttentionOptions& how = {},
                                    const Options& options = {});

// The same for keys and values in pages of (pages, page, heads, size). Sequence i has key_lengths[i]
// keys, which fill the pages page_table[i] in order.
SPEEDTRAP_API void paged_attention(const Tensor& q, const Tensor& k_pages, const Tensor& v_pages,
                                   const Tensor& page_table, const Tensor& key_lengths,
                                   const Tensor& out, const AttentionOptions& how = {},
                                   const Options& options = {});

}  // namespace v1
}  // namespace speedtrap
