// Reads a row into registers, reduces it to a summary, and writes it back transformed. A short row
// takes a few lanes, a longer one a block, and one too long for a block a cluster.
//
// An op is a struct with:
//   padding()                      an element that leaves a summary unchanged
//   summarise(vectors, terms)      the summary, a float2, of what one thread holds
//   merge(a, b), across(a, width)  that of two summaries, and of neighbouring lanes
//   finish(summary)                the function of an element that gives its result
//   kWeighted, weight              whether results are then multiplied by a weight, if not null
//   kHasTerms                      whether `summarise` fills in a float for each element, which
//   factor(own, summary)           this turns into its result with less work than `finish`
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

// How many warps' registers must fit a multiprocessor. Terms take twice those of 16-bit elements.
template <class Op, class T, int Count, Access access, bool Twice>
constexpr int resident_warps() {
  if (access == kScalars) return 16;
  if (Op::kHasTerms && sizeof(T) == 2 && Count == 8) return access == kAligned ? 24 : 20;
  return access == kAligned || (Count < 8 && !Twice) ? 32 : 24;
}

// The vectors of a row that one thread takes: `step` elements apart, from column `first`. Ragged
// rows start before column 0, so that the vectors of the result are aligned. With kScalars, a
// vector's elements are not adjacent, but those of neighbouring threads are.
template <class T, int Count, Access access>
struct Share {
  using V = Vector<T>;
  int64_t first;
  int step, begin, end;  // Of the row, counted from `first`.
  bool unbroken = access == kAligned;  // Whether the row's ends cut no vector of this warp.

  template <class Index>
  SPEEDTRAP_DEVICE Share(Index first, int step, Index cols)
      : first(first),
        step(step),
        begin(first < 0 ? -first : 0),
        end(max(min(cols - first, Index{1} << 30), Index{0})) {
    if constexpr (access == kRagged && Count == 8) {
      bool broken = begin > 0;
#pragma unroll
      for (int i = 0; i < Count; ++i) broken |= unsigned(end - i * step - 1) < V::kSize - 1;
      unbroken = !__any_sync(~0u, broken);
    }
  }

  SPEEDTRAP_DEVICE bool has(int i) const { return i * step < end; }

  // Loads `count` vectors from number `from` on. Whole ones are all asked for first, since putting
  // a broken one together waits for memory.
  SPEEDTRAP_DEVICE void load(V (&vectors)[Count], const T* row, float padding, int from = 0,
                             int count = Count) const {
    const auto at = [&, start = start_in(row)](int i) { return start + i * step; };
    const auto load_those = [&](auto is_whole) {
#pragma unroll
      for (int i = from; i < from + count; ++i) {
        vectors[i] = V::of(padding);
        if (is_whole(i)) vectors[i] = V::load(at(i));
      }
    };
    if constexpr (access == kScalars) {
#pragma unroll
      for (int i = from; i < from + count; ++i)
        vectors[i] =
            V::gather([&](int e) { return place(i, e) < end ? at(0)[place(i, e)] : T(padding); });
    } else if (access == kAligned || (unbroken && aligned16(at(0)))) {
      load_those([&](int i) { return has(i); });
    } else {
      const auto whole = [&](int i) { return V::is_whole(at(i), i ? 0 : begin, end - i * step); };
      load_those(whole);
#pragma unroll
      for (int i = from; i < from + count; ++i)
        if (has(i) && !whole(i)) vectors[i] = V::load(at(i), i ? 0 : begin, end - i * step, padding);
    }
  }

  // Stores `vector(i)` for those of `count` vectors from number `from` on that the row has.
  template <class Make>
  SPEEDTRAP_DEVICE void store(Make vector, T* row, int from = 0, int count = Count) const {
    const auto each = [&](auto body) {
#pragma unroll
      for (int i = from; i < from + count; ++i)
        if (has(i)) body(vector(i), i);
    };
    T* const to = start_in(row);
    if constexpr (access == kScalars) {
      each([&](V v, int i) {
#pragma unroll
        for (int e = 0; e < V::kSize; ++e)
          if (place(i, e) < end) to[place(i, e)] = T(v[e]);
      });
    } else if (unbroken) {
      each([&](V v, int i) { v.store(to + i * step); });
    } else {
      each([&](V v, int i) { v.store(to + i * step, i ? 0 : begin, end - i * step); });
    }
  }

 private:
  // Hides where the address comes from, or the compiler would compute it anew for each vector.
  template <class Element>
  SPEEDTRAP_DEVICE Element* start_in(Element* row) const {
    row += first;
    if constexpr (Count == 8) {
      asm volatile("" : "+l"(row));
      __builtin_assume(__isGlobal(row));
    }
    return row;
  }

  SPEEDTRAP_DEVICE int place(int i, int e) const { return (i * V::kSize + e) * (step / V::kSize); }
};

SPEEDTRAP_DEVICE void wait_cycles(unsigned cycles) {
  for (const unsigned start = clock(); unsigned(clock()) - start < cycles;) __nanosleep(20);
}

// Brings into L2 the aligned vectors that cover most of those bytes. Before Hopper it does nothing.
SPEEDTRAP_DEVICE void prefetch(const void* from, int bytes) {
#if __CUDA_ARCH__ >= 900
  const unsigned skipped = -reinterpret_cast<uintptr_t>(from) % 16;
  if (const int whole = (bytes - int(skipped)) & -16; whole > 0)
    asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;"
                 :
                 : "l"(static_cast<const char*>(from) + skipped), "r"(whole));
#endif
}

// `Twice` loops over a row of any length, once for each pass.
template <class Op, class T, int Count, Access access, bool Twice>
SPEEDTRAP_DEVICE void map_rows(const RowArgs& p, const Op& op, const int cluster,
                               const Schedule& schedule) {
  using V = Vector<T>;
  const int blocks = kHasClusters ? cluster : 1, rank = kHasClusters ? cluster_rank() : 0;
  __shared__ WarpExchange<kMostBlocks * kMostThreads / 32> exchange;
  exchange.open(blocks);

  // A long row takes whole warps, and each warp a stretch of it, so that offsets are constants.
  constexpr bool kLong = Count == 8;
  const int lanes = kLong ? 32 : blockDim.x, lane = kLong ? threadIdx.x % 32 : threadIdx.x;
  const int64_t group = kHasClusters ? cluster_index() : blockIdx.x;
  const int64_t row = kLong ? group : group * blockDim.y + threadIdx.y;
  const int64_t cols = kLong || row < p.rows ? p.cols : -V::kSize;  // Spare lanes still take part.
  const T* const x = static_cast<const T*>(p.x) + row * p.row_stride;
  T* const out = static_cast<T*>(p.out) + row * p.cols;
  const int lead = access == kRagged ? reinterpret_cast<uintptr_t>(out) % 16 / sizeof(T) : 0;
  const int span = blockDim.x * Count * V::kSize;
  const int first = rank * span + (int(threadIdx.x) - lane) * Count * V::kSize +
                    lane * (access == kScalars ? 1 : V::kSize) - lead;
  const auto for_each_share = [&](int step, auto body) {
    using Own = Share<T, Count, access>;
    if constexpr (Twice)
      for (int64_t at = first; at < cols; at += blocks * span) body(Own(at, step, cols));
    else
      body(Own(first, step, int(cols)));
  };
  const T* weight = nullptr;
  if constexpr (Op::kWeighted) weight = static_cast<const T*>(op.weight);
  constexpr bool kWeightsFit = Op::kWeighted && !kLong && !Twice && access != kScalars;

  wait_for_earlier_kernels();
  admit_next_kernel();
  if (kLong && row < schedule.staggered_rows) wait_cycles(int(row) * schedule.cycles_per_row);
  V held[Count], weights[Count];
  float terms[Count][V::kSize];
  float2 own = Op::empty();
  for_each_share(lanes * V::kSize, [&](auto share) {
    share.load(held, x, Op::padding());
    if (kWeightsFit && weight) share.load(weights, weight, 0);
    if (kLong && schedule.rows_ahead && threadIdx.x == 0 && row + schedule.rows_ahead < p.rows)
      prefetch(x + schedule.rows_ahead * p.row_stride + rank * span,
               min(span, int(cols) - rank * span) * int(sizeof(T)));
    own = Twice ? Op::merge(own, Op::summarise(held, terms)) : Op::summarise(held, terms);
  });

  float2 summary = Op::across(own, lanes);
  if (kLong || blockDim.x > 32 || blocks > 1) {
    const int count = exchange.share(summary, blocks);
    summary = lane_index() < count ? exchange[lane_index()] : Op::empty();
#pragma unroll 1
    for (int i = lane_index() + 32; i < count; i += 32) summary = Op::merge(summary, exchange[i]);
    summary = Op::across(summary, 32);
  }

  // The compiler cannot tell that this is 0. So it computes offsets and unpacks vectors again below,
  // rather than keep them in registers since the first pass.
  const int zero = cluster >> 16;
  const auto result = op.finish(summary);
  for_each_share(lanes * V::kSize + (kLong ? 0 : zero), [&](auto share) {
    if constexpr (Op::kHasTerms && !Twice) {
      const float factor = op.factor(own, summary);
      share.store([&](int i) { return V::from([&](int e) { return terms[i][e] * factor; }); }, out);
    } else {
      if constexpr (Twice) share.load(held, x, 0);
      const auto transformed = [&](int i) {
        const V v = held[i].afresh(zero), w = weight ? weights[i] : V::of(1);
        return V::from([&](int e) { return result(v[e]) * (Op::kWeighted ? w[e] : 1); });
      };
      constexpr int kBatch = Count < 4 ? Count : 4;
#pragma unroll
      for (int batch = 0; batch < Count; batch += kBatch) {
        if (!kWeightsFit && weight) share.load(weights, weight, 0, batch, kBatch);
        share.store(transformed, out, batch, kBatch);
      }
    }
  });
}

}  // namespace speedtrap::rowwise

#define SPEEDTRAP_ROW_KERNEL(Op, name, Count, access, Twice)                                      \
  extern "C" __global__ void __launch_bounds__(                                                   \
      32 * rowwise::resident_warps<Op, DTYPE, Count, rowwise::access, Twice>(), 1)                \
      name(const RowArgs p, const Op op, const int cluster, const rowwise::Schedule schedule) {   \
    rowwise::map_rows<Op, DTYPE, Count, rowwise::access, Twice>(p, op, cluster, schedule);        \
  }

// In namespace speedtrap::cuda.
#define SPEEDTRAP_ROW_KERNELS(Op)                                                                 \
  extern "C" __constant__ rowwise::Traits speedtrap_traits{                                       \
      rowwise::kHasClusters ? rowwise::kMostBlocks : 1,                                           \
      {rowwise::resident_warps<Op, DTYPE, 8, rowwise::kAligned, false>(),                         \
       rowwise::resident_warps<Op, DTYPE, 8, rowwise::kRagged, false>(),                          \
       rowwise::resident_warps<Op, DTYPE, 8, rowwise::kScalars, false>()}};                       \
  SPEEDTRAP_ROW_KERNEL(Op, speedtrap_rows_aligned_2, 2, kAligned, false)                          \
  SPEEDTRAP_ROW_KERNEL(Op, speedtrap_rows_aligned_4, 4, kAligned, false)                          \
  SPEEDTRAP_ROW_KERNEL(Op, speedtrap_rows_aligned_8, 8, kAligned, false)                          \
  SPEEDTRAP_ROW_KERNEL(Op, speedtrap_rows_ragged_2, 2, kRagged, false)                            \
  SPEEDTRAP_ROW_KERNEL(Op, speedtrap_rows_ragged_4, 4, kRagged, false)                            \
  SPEEDTRAP_ROW_KERNEL(Op, speedtrap_rows_ragged_8, 8, kRagged, false)                            \
  SPEEDTRAP_ROW_KERNEL(Op, speedtrap_rows_ragged_twice, 4, kRagged, true)                         \
  SPEEDTRAP_ROW_KERNEL(Op, speedtrap_rows_scalars_2, 2, kScalars, false)                          \
  SPEEDTRAP_ROW_KERNEL(Op, speedtrap_rows_scalars_4, 4, kScalars, false)                          \
  SPEEDTRAP_ROW_KERNEL(Op, speedtrap_rows_scalars_8, 8, kScalars, false)                          \
  SPEEDTRAP_ROW_KERNEL(Op, speedtrap_rows_scalars_twice, 2, kScalars, true)
