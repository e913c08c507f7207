// What a block of any rung works on: a tile of one head's queries, and the blocks of keys that they
// see. Each warp has 16 of the queries, and holds its scores and results as an Accumulator does.
#pragma once

#include "ops/attention/cuda/epilogue.cuh"
#include "ops/attention/cuda/mask.cuh"
#include "ops/attention/cuda/row_tile.cuh"
#include "ops/attention/ladder/rung.h"
#include "ops/attention/sequence.h"

namespace speedtrap::flash {

using T = DTYPE;
using Factors = OnlineSoftmax::Factors;

template <int Queries, int Keys>
struct Work {
  const AttentionArgs& a;
  RowRange queries;
  Band band;                   // Of the tile's first query.
  int first_block, end_block;  // There is always one, though it may be all hidden.

  static SPEEDTRAP_DEVICE int tiles(const AttentionArgs& a) { return ceil_div(a.queries, Queries); }

  // The tiles of one head, in order, and then those of the next.
  SPEEDTRAP_DEVICE explicit Work(const AttentionArgs& a)
      : Work(a, blockIdx.x / tiles(a), blockIdx.x % tiles(a)) {}

  SPEEDTRAP_DEVICE Work(const AttentionArgs& a, int head, int tile) : a(a) {
    queries = {head / a.heads, head % a.heads, tile * Queries,
               min(a.queries - tile * Queries, Queries)};
    const int place = queries.first + a.keys - a.queries;
    band = {place - a.before, place + a.after + 1, a.keys};
    first_block = clamp(band.low, 0, a.keys - 1) / Keys;
    end_block =
        max(ceil_div(clamp(band.high + queries.count - 1, 0, a.keys), Keys), first_block + 1);
  }

  SPEEDTRAP_DEVICE RowRange keys(int block) const {
    return {queries.batch, queries.head / (a.heads / a.key_heads), block * Keys,
            a.keys - block * Keys};
  }

  SPEEDTRAP_DEVICE void mask(Accumulator<Keys>& scores, int block) const {
    band.from_row(16 * warp_index()).apply(scores, block * Keys);
  }

  SPEEDTRAP_DEVICE void write(const Accumulator<kSize>& output, const Factors& factors) const {
    const int row = 16 * warp_index();
    T* const first = row_of<T>(a.out, queries.batch, queries.head, queries.first + row);
    write_rows<T>({first, a.out.row_stride, queries.count - row, a.size}, output, factors);
  }
};

// By all threads of the block, 16 bytes at a time.
template <int Rows>
SPEEDTRAP_DEVICE void copy_rows(RowTile<T, Rows, kSize>& to, const Heads& x, RowRange from,
                                int size) {
#pragma unroll 8
  for (int i = threadIdx.x; i < Rows * kSize / 8; i += blockDim.x) {
    const int row = i / (kSize / 8), col = i % (kSize / 8) * 8;
    const T* const source = row_of<T>(x, from.batch, from.head, from.first + row) + col;
    *reinterpret_cast<uint4*>(to.at(row, col)) =
        row < from.count && col < size ? *reinterpret_cast<const uint4*>(source) : uint4{};
  }
}

}  // namespace speedtrap::flash
