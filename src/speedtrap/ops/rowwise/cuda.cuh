// Reads a row into registers, reduces it to a summary, and writes it back transformed. A short row
// takes a few lanes, a longer one a block, and one too long for a block a cluster.
//
// An op is a struct with:
//   padding()                      an element that leaves a summary unchanged
//   summarise(vectors)             the summary, a float2, of what one thread holds
//   merge(a, b), across(a, width)  that of two summaries, and of neighbouring lanes
//   finish(summary)                the function of an element that gives its result
//   kWeighted, weight              whether results are then multiplied by a weight, if not null
// SPEEDTRAP_ROW_KERNELS(Op) then defines the kernels that launch.h chooses among.
#pragma once

#include "native/cuda/dependent_launch.cuh"
#include "native/cuda/reduce.cuh"
#include "native/cuda/vector.cuh"
#include "ops/rowwise/args.h"
#include "ops/rowwise/plan.h"

namespace speedtrap::rowwise {

using namespace cuda;

#if __CUDA_ARCH__ >= 900
constexpr bool kHasClusters = true;
#else
constexpr bool kHasClusters = false;
#endif

// kRagged takes any length and address. kTwice does too, and loops over a row of any size.
enum Mode { kAligned, kRagged, kTwice };

// The vectors of a row that one thread takes: `step` elements apart, from column `first`. Ragged
// rows start before column 0, so that the vectors of the result are aligned.
template <class T, int Count, Mode mode>
struct Share {
  using V = Vector<T>;
  int64_t first;
  int step, begin, end;  // Of the row, counted from `first`.

  SPEEDTRAP_DEVICE Share(int64_t first, int step, int64_t cols)
      : first(first),
        step(step),
        begin(first < 0 ? -first : 0),
        end(max(min(cols - first, int64_t{1} << 30), int64_t{0})) {}

  SPEEDTRAP_DEVICE bool has(int i) const { return i * step < end; }

  // Loads `count` vectors from number `from` on. Whole ones are all asked for first, since putting
  // a broken one together waits for memory.
  SPEEDTRAP_DEVICE void load(V (&vectors)[Count], const T* row, float padding, int from = 0,
                             int count = Count) const {
    const auto at = [&](int i) { return row + first + i * step; };
    const auto whole = [&](int i) {
      return mode == kAligned ? has(i) : V::is_whole(at(i), i ? 0 : begin, end - i * step);
    };
#pragma unroll
    for (int i = from; i < from + count; ++i) {
      vectors[i] = V::of(padding);
      if (whole(i)) vectors[i] = V::load(at(i));
    }
#pragma unroll
    for (int i = from; i < from + count; ++i)
      if (has(i) && !whole(i)) vectors[i] = V::load(at(i), i ? 0 : begin, end - i * step, padding);
  }

  SPEEDTRAP_DEVICE void store(V v, T* row, int i) const {
    T* const to = row + first + i * step;
    if constexpr (mode == kAligned)
      v.store(to);
    else
      v.store(to, i ? 0 : begin, end - i * step);
  }
};

template <class Op, class T, int Count, Mode mode>
SPEEDTRAP_DEVICE void map_rows(const RowArgs& p, const Op& op, const int cluster) {
  using V = Vector<T>;
  const int blocks = kHasClusters ? cluster : 1;
  __shared__ WarpExchange<kMostBlocks * kMostThreads / 32> exchange;
  exchange.open(blocks);

  const int64_t row = int64_t{blockIdx.x >> (__ffs(blocks) - 1)} * blockDim.y + threadIdx.y;
  const int64_t cols = row < p.rows ? p.cols : -V::kSize;  // Spare lanes still take part.
  const T* const x = static_cast<const T*>(p.x) + row * p.row_stride;
  T* const out = static_cast<T*>(p.out) + row * p.cols;
  const int lead = mode == kAligned ? 0 : reinterpret_cast<uintptr_t>(out) % 16 / sizeof(T);
  const int span = blockDim.x * Count * V::kSize;
  const int first = (blockIdx.x & (blocks - 1)) * span + int(threadIdx.x) * V::kSize - lead;
  const auto for_each_share = [&](int step, auto body) {
    using Own = Share<T, Count, mode>;
    if constexpr (mode == kTwice)
      for (int64_t at = first; at < cols; at += blocks * span) body(Own(at, step, cols));
    else
      body(Own(first, step, cols));
  };
  const T* weight = nullptr;
  if constexpr (Op::kWeighted) weight = static_cast<const T*>(op.weight);
  constexpr bool kWeightsFit = Op::kWeighted && Count <= 4 && mode != kTwice;

  wait_for_earlier_kernels();
  admit_next_kernel();
  V held[Count], weights[Count];
  float2 summary = Op::empty();
  for_each_share(blockDim.x * V::kSize, [&](auto share) {
    share.load(held, x, Op::padding());
    if (kWeightsFit && weight) share.load(weights, weight, 0);
    summary = mode == kTwice ? Op::merge(summary, Op::summarise(held)) : Op::summarise(held);
  });

  summary = Op::across(summary, blockDim.x);
  if (blockDim.x > 32 || blocks > 1) {
    const int count = exchange.share(summary, blocks);
    summary = lane_index() < count ? exchange[lane_index()] : Op::empty();
#pragma unroll 1
    for (int i = lane_index() + 32; i < count; i += 32) summary = Op::merge(summary, exchange[i]);
    summary = Op::across(summary, 32);
  }

  const auto result = op.finish(summary);
  // The compiler cannot tell that this is 0. So it computes offsets and unpacks vectors again below,
  // rather than keep them in registers since the first pass.
  const int zero = cluster >> 16;
  for_each_share(blockDim.x * V::kSize + zero, [&](auto share) {
    if constexpr (mode == kTwice) share.load(held, x, 0);
    constexpr int kBatch = Count < 4 ? Count : 4;
#pragma unroll
    for (int batch = 0; batch < Count; batch += kBatch) {
      if (!kWeightsFit && weight) share.load(weights, weight, 0, batch, kBatch);
#pragma unroll
      for (int i = batch; i < batch + kBatch; ++i) {
        if (!share.has(i)) return;
        const V v = held[i].afresh(zero), w = weight ? weights[i] : V::of(1);
        const auto weighted = [&](int e) { return result(v[e]) * (Op::kWeighted ? w[e] : 1); };
        share.store(V::from(weighted), out, i);
      }
    }
  });
}

}  // namespace speedtrap::rowwise

#define SPEEDTRAP_ROW_KERNEL(Op, name, Count, mode)                                           \
  extern "C" __global__ void __launch_bounds__(rowwise::kMostThreads,                         \
                                               rowwise::mode == rowwise::kAligned ? 2 : 1)    \
      name(const RowArgs p, const Op op, const int cluster) {                                 \
    rowwise::map_rows<Op, DTYPE, Count, rowwise::mode>(p, op, cluster);                       \
  }

// In namespace speedtrap::cuda. The traits are the largest cluster that the build can use.
#define SPEEDTRAP_ROW_KERNELS(Op)                                                             \
  extern "C" __constant__ int speedtrap_traits = rowwise::kHasClusters ? rowwise::kMostBlocks : 1; \
  SPEEDTRAP_ROW_KERNEL(Op, speedtrap_rows_aligned_2, 2, kAligned)                             \
  SPEEDTRAP_ROW_KERNEL(Op, speedtrap_rows_aligned_4, 4, kAligned)                             \
  SPEEDTRAP_ROW_KERNEL(Op, speedtrap_rows_aligned_8, 8, kAligned)                             \
  SPEEDTRAP_ROW_KERNEL(Op, speedtrap_rows_ragged_2, 2, kRagged)                               \
  SPEEDTRAP_ROW_KERNEL(Op, speedtrap_rows_ragged_4, 4, kRagged)                               \
  SPEEDTRAP_ROW_KERNEL(Op, speedtrap_rows_ragged_8, 8, kRagged)                               \
  SPEEDTRAP_ROW_KERNEL(Op, speedtrap_rows_twice, 4, kTwice)
