// The shape rule of paged_attention (see library/shapes.py), and the arguments of its kernels.
#pragma once

#include "ops/attention/args.h"

namespace speedtrap {

inline constexpr char kPagedAttentionShapes[] =
    "q[batch, heads, queries, size], k_pages[pages, page, key_heads, size], "
    "v_pages[pages, page, key_heads, size], int page_table[batch, places], int key_lengths[batch] "
    "-> out[batch, heads, queries, size]";

using PagedAttentionArgs = AttentionArgs;

}  // namespace speedtrap
