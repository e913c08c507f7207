// Which rows of q and k belong together. Bounds are clamped as they are read, so that bad
// ones never lead outside a tensor; cuda/bounds.cuh reports them.
#pragma once

#include "ops/attention/args.h"

namespace speedtrap::flash {

SPEEDTRAP_HOST_DEVICE inline int64_t read(const Integers& from, int row, int col = 0) {
  const int64_t at = row * from.row_stride + col * from.col_stride;
  return from.are_64_bit ? static_cast<const int64_t*>(from.data)[at]
                         : static_cast<const int32_t*>(from.data)[at];
}

template <class Number>
SPEEDTRAP_HOST_DEVICE inline int clamp(Number x, int low, int high) {
  return x < low ? low : x > high ? high : int(x);
}

template <class T>
SPEEDTRAP_HOST_DEVICE inline T* row_of(const Heads& x, int batch, int head, int row) {
  return static_cast<T*>(x.data) + batch * x.batch_stride + head * x.head_stride +
         row * x.row_stride;
}

struct Span {
  int begin, length;
};

SPEEDTRAP_HOST_DEVICE inline Span span_of(int64_t begin, int64_t end, int rows) {
  const int first = clamp(begin, 0, rows);
  return {first, clamp(end, first, rows) - first};
}

// `index` is the packed sequence, or else the batch item.
SPEEDTRAP_HOST_DEVICE inline Span queries_of(const AttentionArgs& a, int index) {
  if (!a.q_offsets.data) return {0, a.queries};
  return span_of(read(a.q_offsets, index), read(a.q_offsets, index + 1), a.queries);
}

SPEEDTRAP_HOST_DEVICE inline Span keys_of(const AttentionArgs& a, int index) {
  if (a.k_offsets.data)
    return span_of(read(a.k_offsets, index), read(a.k_offsets, index + 1), a.keys);
  if (!a.key_range.data) return {0, a.keys};
  return span_of(read(a.key_range, index, 0), read(a.key_range, index, 1), a.keys);
}

SPEEDTRAP_HOST_DEVICE inline bool is_span(int64_t begin, int64_t end, int rows) {
  return 0 <= begin && begin <= end && end <= rows;
}

SPEEDTRAP_HOST_DEVICE inline bool is_span(const Integers& offsets, int index, int rows) {
  return is_span(read(offsets, index), read(offsets, index + 1), rows);
}

// The keys that count in a paged cache, or else `keys_of`.
SPEEDTRAP_HOST_DEVICE inline Span cached_keys_of(const AttentionArgs& a, int index) {
  return a.key_lengths.data ? span_of(0, read(a.key_lengths, index), a.keys) : keys_of(a, index);
}

}  // namespace speedtrap::flash
