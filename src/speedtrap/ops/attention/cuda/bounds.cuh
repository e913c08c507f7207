// For calls whose bounds are on the device: checks them, and writes zeros where no sequence will
// write. This is a kernel of its own, since `assert` is a function call, and a kernel with one
// cannot move registers between its warps.
#pragma once

#undef NDEBUG
#include <cassert>

#include "native/cuda/types.h"
#include "ops/attention/sequence.h"

namespace speedtrap::flash {

SPEEDTRAP_DEVICE void check_key_range(const AttentionArgs& a, int batch) {
  if (!is_span(read(a.key_range, batch, 0), read(a.key_range, batch, 1), a.keys))
    assert(!"speedtrap.attention: key_range must have 0 <= first <= end <= the number of keys");
}

SPEEDTRAP_DEVICE void check_key_length(const AttentionArgs& a, int batch) {
  if (!is_span(0, read(a.key_lengths, batch), a.keys))
    assert(!"speedtrap.paged_attention: a key length is negative, or more than its pages hold");
}

// By all threads of a grid.
SPEEDTRAP_DEVICE void check_bounds(const AttentionArgs& a) {
  const int first = blockIdx.x * blockDim.x + threadIdx.x, step = gridDim.x * blockDim.x;
  if (a.key_range.data)
    for (int i = first; i < a.batch; i += step) check_key_range(a, i);
  if (a.q_offsets.data)
    for (int i = first; i < a.sequences; i += step)
      if (!is_span(a.q_offsets, i, a.queries) || !is_span(a.k_offsets, i, a.keys))
        assert(!"speedtrap.packed_attention: offsets must not fall, or pass the number of tokens");
}

// The same for a paged cache. A block takes a sequence at a time.
SPEEDTRAP_DEVICE void check_pages(const AttentionArgs& a) {
  for (int batch = blockIdx.x; batch < a.batch; batch += gridDim.x) {
    if (threadIdx.x == 0) check_key_length(a, batch);
    const int places = ceil_div(cached_keys_of(a, batch).length, a.page_size);
    for (int place = threadIdx.x; place < places; place += blockDim.x)
      if (const int64_t page = read(a.page_table, batch, place); page < 0 || page >= a.pages)
        assert(!"speedtrap.paged_attention: page_table names a page that does not exist");
  }
}

// From the first row of the first packed sequence to the last of the last.
SPEEDTRAP_DEVICE Span all_sequences(const Integers& offsets, int sequences, int rows) {
  return span_of(read(offsets, 0), read(offsets, sequences), rows);
}

// By all threads of a grid: zeroes the rows of one batch item that lie outside `kept`.
SPEEDTRAP_DEVICE void zero_outside(const Heads& x, int batch, int heads, int rows, int size,
                                   Span kept) {
  const int outside = rows - kept.length, threads_per_row = 8;
  const int first = (blockIdx.x * blockDim.x + threadIdx.x) / threads_per_row;
  for (int i = first; i < outside; i += gridDim.x * blockDim.x / threads_per_row)
    for (int head = 0; head < heads; ++head) {
      uint16_t* const row = row_of<uint16_t>(x, batch, head, i < kept.begin ? i : i + kept.length);
      for (int col = threadIdx.x % threads_per_row * 8; col < size; col += 8 * threads_per_row)
        *reinterpret_cast<uint4*>(row + col) = {};
    }
}

}  // namespace speedtrap::flash
