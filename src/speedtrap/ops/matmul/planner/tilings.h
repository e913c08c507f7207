// The tilings that each kind of problem can run on. Each costs a build, so rare kinds get fewer.
//
// `speedtrap tune` searches them all. The planner leaves out those that are listed for tuning,
// which are then not built.
#pragma once

#include "ops/matmul/planner/tiling_list.h"

namespace speedtrap::planner::tilings {

// The lists are made at their first use, which may be before main.
struct Lists {
  Tilings fewest = of(kDeferred, "128x256/2x1") + of(kPingpong, "128x128");
  Tilings few = fewest + of(kPingpong, "128x192/2x1") + of(kDeferred, "64x128");
  Tilings some = few + of(kDeferred, "64x64");
  Tilings gated = fewest + of(kDeferred, "64x128 64x256");
  Tilings unaligned = some + of(kDeferred, "128x208/2x1");
  Tilings more = some + of(kDeferred, "128x224/2x1") + of(kPingpong, "128x128/2x1") +
                 of(kPlain, "192x192/2x1");
  Tilings narrow = of(kDeferred, "128x160 128x96 64x96/2x1");
  Tilings most = more + of(kDeferred, "128x192 128x192/2x2 128x176/2x1 128x128/2x2 128x64") +
                 of(kDeferred, "64x128/2x2 64x128/4x1 64x64/2x1 64x64/2x2") +
                 of(kPlain, "256x144/1x2 192x192/1x2 192x144/2x1 192x128") +
                 swapped(kDeferred, "128x240/2x1 128x208/2x1 128x176/2x1 128x144/2x1") +
                 swapped(kDeferred, "192x112/1x2 128x160 128x112 128x96/2x2") +
                 swapped(kPlain, "256x160/1x2 256x144/1x2");
  // A row-major b loads best in widths of 64, so there the other sizes are left to swapped tilings.
  Tilings col_b = narrow + of(kDeferred, "192x112/1x2 128x208/2x1 128x144/2x1 128x112 128x80") +
                  of(kDeferred, "64x256 64x96/4x1") + of(kPlain, "192x160/1x2");
  Tilings row_b = of(kDeferred, "256x128/1x2 128x160/4x2 64x192 64x192/2x2") +
                  swapped(kDeferred, "128x80 64x160") + swapped(kPlain, "192x160/1x2");

  Tilings few_split = of(kDeferred, "256x64/1x2") + of(kPlain, "128x128/2x1");
  Tilings split = few_split + of(kPlain, "128x128/4x2 64x128/2x2") +
                  swapped(kPlain, "128x144/2x2 64x96/4x2 64x96/1x2");

  Tilings gated_stream_k = of(kDeferred, "128x256/2x1 128x128");
  Tilings few_stream_k = gated_stream_k + of(kDeferred, "64x128 64x128/4x1");
  Tilings stream_k = few_stream_k + of(kDeferred, "128x192/2x2 128x192/2x1") +
                     swapped(kDeferred, "128x144/2x2 128x112/2x2 128x96/2x2") +
                     swapped(kDeferred, "128x208/1x2 128x112 64x80");

  Tilings tall_promoted = of(kPromoted, "256x128/1x2");
  Tilings square_promoted = of(kPromoted, "128x128");
  Tilings promoted = of(kPromoted, "128x192/2x1") + square_promoted;

  // The second accumulator of fp8 leaves no registers for the larger ones.
  Tilings fp8_skinny = of(kSkinny, "16x64 32x64 64x64");
  Tilings few_skinny = of(kSkinny, "16x64 16x128 32x64 64x64 64x128 128x128");
  Tilings skinny = few_skinny + of(kSkinny, "96x64 128x64");
  Tilings simt = of(kSimt, "64x64");

  // For a plain product, by the order of b. In benchmarks/gemm/sweep.jsonl.xz, the planner's
  // choices lose less than 0.1% on average without them.
  Tilings rarely_best = of(kPingpong, "128x128/2x1") + of(kDeferred, "128x176/2x1") +
                        of(kPlain, "192x144/2x1 128x128/4x2") +
                        swapped(kDeferred, "128x240/2x1 192x112/1x2") +
                        swapped(kPlain, "256x144/1x2 128x144/2x2 64x96/4x2") +
                        of(kSkinny, "64x128 96x64 128x64") + as_stream_k(of(kDeferred, "128x128"));
  Tilings for_tuning_col_b = rarely_best + of(kDeferred, "64x256 64x128/2x2 64x96/4x1 64x64/2x2");
  Tilings for_tuning_row_b =
      rarely_best + swapped(kDeferred, "128x80 128x96/2x2") +
      as_stream_k(of(kDeferred, "128x192/2x2") + swapped(kDeferred, "128x112"));
};

inline const Lists& lists() {
  static const Lists made;
  return made;
}

inline Tilings whole_k(const Problem& p) {
  const Lists& l = lists();
  if (p.dtype == kFp32) return l.tall_promoted + l.square_promoted + l.simt;
  if (p.dtype == kFp8) return p.out == kFp32 ? l.promoted : l.tall_promoted + l.promoted;
  // With few rows, a cluster of two would often be half empty.
  if (p.fusion == kGated) return p.m <= 1024 ? l.gated + of(kDeferred, "128x256") : l.gated;
  if (p.a_order == kCol) return p.aligned_c ? l.few : l.fewest;
  if (p.out == kFp32) return l.some;
  if (!p.aligned_c) return p.fusion == kNone ? l.unaligned : l.few;
  if (p.fusion != kNone) return l.more + l.narrow;
  return l.most + (p.b_order == kCol ? l.col_b : l.row_b);
}

// Those that add up their parts through a workspace.
inline Tilings split_k(const Problem& p) {
  const Lists& l = lists();
  if (p.dtype == kFp32) return l.square_promoted + l.simt;
  if (p.dtype == kFp8) return l.square_promoted;
  if (p.fusion == kGated) return {};
  return p.a_order == kCol ? l.few_split : l.split;
}

// Those that share out the K of their last wave.
inline Tilings stream_k(const Problem& p) {
  const Lists& l = lists();
  if (p.dtype == kFp32 || p.out == kFp32 || !p.aligned_c) return {};
  if (p.dtype == kFp8) return as_stream_k(l.promoted);
  if (p.fusion == kGated) return as_stream_k(l.gated_stream_k);
  return as_stream_k(p.fusion == kNone && p.a_order == kRow ? l.stream_k : l.few_stream_k);
}

inline Tilings skinny(const Problem& p) {
  const Lists& l = lists();
  if (p.dtype == kFp8) return l.fp8_skinny;
  if (p.dtype == kFp32 || p.a_order == kCol) return {};
  return p.fusion == kGated || p.out == kFp32 ? l.few_skinny : l.skinny;
}

// Whether the planner may choose it without a tuning table.
inline bool is_offered(const Problem& p, const Tiling& tiling) {
  const Lists& l = lists();
  const bool plain = p.fusion == kNone && p.a_order == kRow && p.aligned_c && p.out != kFp32;
  return !plain || !contains(p.b_order == kCol ? l.for_tuning_col_b : l.for_tuning_row_b, tiling);
}

// A plan for each tiling that the planner may choose for some size. It has 2 splits if the tiling
// is one of split_k, or else 1.
inline std::vector<Plan> offered(const Problem& kind, bool every_tiling = false) {
  std::vector<Plan> found;
  const auto add = [&](const Tilings& tilings, int64_t splits) {
    for (const Tiling& it : tilings)
      if (every_tiling || is_offered(kind, it)) found.push_back({it, splits});
  };
  add(whole_k(kind) + stream_k(kind) + skinny(kind), 1);
  add(split_k(kind), 2);
  return found;
}

}  // namespace speedtrap::planner::tilings
