// The shape rule of packed_attention (see library/shapes.py), and the arguments of its kernels.
#pragma once

#include "ops/attention/args.h"

namespace speedtrap {

inline constexpr char kPackedAttentionShapes[] =
    "q[queries, heads, size], k[keys, key_heads, size], v[keys, key_heads, size], "
    "int q_offsets[offsets], int k_offsets[offsets] -> out[queries, heads, size]";

using PackedAttentionArgs = AttentionArgs;

}  // namespace speedtrap
