// Reads a row into registers, reduces it to a summary, and writes it back transformed. A short row
// takes a few lanes, a longer one a block, and one too long for a block a cluster.
//
// An op is a struct with:
//   kPadding                       an element that leaves a summary unchanged
//   summarise(vectors)             the summary, a float2, of what one thread holds
//   merge(a, b), across(a, width)  that of two summaries, and of neighbouring lanes
//   finish(summary)                the function of an element that gives its result
//   kWeighted, weight              whether results are then multiplied by a weight, if not null
#pragma once

#include "native/cuda/launch.cuh"
#include "native/cuda/reduce.cuh"
#include "native/cuda/vector.cuh"
#include "ops/rowwise/args.h"
#include "ops/rowwise/plan.h"

namespace speedtrap::rowwise {

using namespace cuda;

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
__global__ void __launch_bounds__(kMostThreads, mode == kAligned ? 2 : 1)
    map_rows_kernel(const RowArgs p, const Op op, const int blocks) {
  using V = Vector<T>;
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
    share.load(held, x, Op::kPadding);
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
  const int zero = blocks >> 16;  // Hidden from the compiler, which so keeps less in registers.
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

template <class T, int Count, Mode mode, class Op>
int launch_plan(const RowArgs& p, const Op& op, Plan plan) {
  const int64_t grid = ceil_div(p.rows, plan.rows_per_block()) * plan.blocks;
  if (grid > INT32_MAX) return kUnsupported;
  const dim3 block(plan.threads, plan.rows_per_block());
  const Launch how{unsigned(grid), block, p.stream, 0, plan.blocks, true};
  return launch<map_rows_kernel<Op, T, Count, mode>>(how, p, op, plan.blocks);
}

template <class T, Mode mode, class Op>
int launch_plan(const RowArgs& p, const Op& op, Plan plan) {
  if (plan.vectors == 2) return launch_plan<T, 2, mode>(p, op, plan);
  if (plan.vectors == 4) return launch_plan<T, 4, mode>(p, op, plan);
  return launch_plan<T, 8, mode>(p, op, plan);
}

template <class Op>
int map_rows(const RowArgs& p, const Op& op) {
  return with_element(p.dtype, [&](auto element) {
    using T = decltype(element);
    constexpr int kSize = Vector<T>::kSize;
    bool aligned = aligned16(p.x, p.out) && (p.cols | p.row_stride) % kSize == 0;
    if constexpr (Op::kWeighted) aligned = aligned && aligned16(op.weight);
    const int64_t length = ceil_div(p.cols + (aligned ? 0 : kSize - 1), kSize);
    const Plan plan = plan_for(p.rows, length, multiprocessors());
    if (length > plan.capacity()) return launch_plan<T, 4, kTwice>(p, op, plan);
    return aligned ? launch_plan<T, kAligned>(p, op, plan) : launch_plan<T, kRagged>(p, op, plan);
  });
}

}  // namespace speedtrap::rowwise
