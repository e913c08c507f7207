// The tilings that each kind of problem can run on. Each size of tile costs a build, so rare kinds get
// fewer.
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

  // For 16-bit results that TMA can write, the tiles are listed and the clusters are free.
  Tilings usual = of(kPingpong, "128x128 128x192") + of(kPlain, "192x192") +
                  of(kDeferred, "128x256 128x224 128x160 64x128 64x64");
  Tilings linear = every_launch_of(usual + of(kDeferred, "128x96 64x96"));
  Tilings plain = usual + of(kDeferred, "128x192 128x176 128x128") +
                  swapped(kDeferred, "128x240 128x208 128x176 128x160 128x144 128x112 128x96") +
                  swapped(kDeferred, "192x160 192x144 192x112 192x96 192x80 64x112 64x80") +
                  swapped(kPlain, "256x160");
  Tilings plain_for_tuning = of(kPlain, "256x144 192x160 192x144 192x128") +
                             of(kDeferred, "128x64 64x256") + swapped(kPlain, "256x144 192x160") +
                             swapped(kDeferred, "64x160");
  // A row-major b loads best in widths of 64, so there the other sizes are left to swapped tilings.
  Tilings col_b = every_launch_of(
      plain + plain_for_tuning + of(kDeferred, "128x240 128x208 128x144 128x112 128x96 128x80") +
      of(kDeferred, "192x160 192x112 192x80 64x96 64x80 64x32") + swapped(kDeferred, "64x48"));
  Tilings row_b = every_launch_of(plain + plain_for_tuning + of(kDeferred, "256x128 192x64 64x192") +
                                  swapped(kDeferred, "256x112 128x80 64x144 64x96 64x32"));

  // Those with an auxiliary matrix.
  Tilings with_aux = fewest + of(kDeferred, "64x128");

  Tilings tf32 = of(kPlain, "128x256/2x1 128x128 64x64");
  Tilings tf32_row_b = swapped(kPlain, "128x256/2x1 128x256/1x2 128x128 128x64");

  Tilings few_split = of(kDeferred, "256x64/1x2") + of(kPlain, "128x128/2x1");
  Tilings split = few_split + of(kPlain, "128x128/4x2 64x128/2x2") +
                  swapped(kPlain, "128x144/2x2 64x96/4x2 64x96/1x2");

  Tilings gated_stream_k = of(kDeferred, "128x256/2x1 128x128");
  Tilings few_stream_k = gated_stream_k + of(kDeferred, "64x128 64x128/4x1");
  Tilings stream_k = every_launch_of(of(kDeferred, "128x256 128x192 128x128 64x128") +
                                         swapped(kDeferred, "128x208 128x144 128x112 128x96 64x80"),
                                     false);

  Tilings tall_promoted = of(kPromoted, "256x128/1x2");
  Tilings square_promoted = of(kPromoted, "128x128");
  Tilings promoted = of(kPromoted, "128x192/2x1") + square_promoted;

  // The second accumulator of fp8 leaves no registers for the larger ones.
  Tilings fp8_skinny = of(kSkinny, "16x64 32x64 64x64");
  Tilings few_skinny = of(kSkinny, "16x64 16x128 32x64 64x64 64x128 128x128");
  Tilings skinny = few_skinny + of(kSkinny, "96x64 128x64");
  Tilings simt = of(kSimt, "64x64");

  // The builds that a plain product is not offered. In benchmarks/gemm/sweep.jsonl.xz, the planner's
  // choices lose next to nothing without them.
  Tilings for_tuning = plain_for_tuning + swapped(kPlain, "128x144 64x96") + of(kPlain, "64x128") +
                       of(kSkinny, "64x128 128x128") + as_stream_k(of(kDeferred, "128x128"));
};

inline const Lists& lists() {
  static const Lists made;
  return made;
}

inline Tilings whole_k(const Problem& p) {
  const Lists& l = lists();
  if (p.aux != kNone) return l.with_aux;
  if (p.dtype == kTf32) return p.b_order == kCol ? l.tf32 : l.tf32_row_b;
  // Whether the pieces of fp32 are used depends on every value of the operands.
  if (p.dtype == kFp32 && p.invariant) return l.simt;
  if (p.dtype == kFp32) return l.tall_promoted + l.square_promoted + l.simt;
  if (p.dtype == kFp8) return p.out == kFp32 ? l.promoted : l.tall_promoted + l.promoted;
  // With few rows, a cluster of two would often be half empty.
  if (p.fusion == kGated) return p.m <= 1024 ? l.gated + of(kDeferred, "128x256") : l.gated;
  if (p.a_order == kCol) return p.aligned_c ? l.few : l.fewest;
  if (p.out == kFp32) return l.some;
  if (!p.aligned_c) return p.fusion == kNone ? l.unaligned : l.few;
  if (p.fusion != kNone) return l.linear;
  return p.b_order == kCol ? l.col_b : l.row_b;
}

// Whether only the tilings of whole_k can serve it.
inline bool is_special(const Problem& p) { return p.aux != kNone || p.dtype == kTf32; }

// Those that add up their parts through a workspace.
inline Tilings split_k(const Problem& p) {
  const Lists& l = lists();
  if (is_special(p) || p.invariant) return {};
  if (p.dtype == kFp32) return l.square_promoted + l.simt;
  if (p.dtype == kFp8) return l.square_promoted;
  if (p.fusion == kGated) return {};
  return p.a_order == kCol ? l.few_split : l.split;
}

// Those that share out the K of their last wave.
inline Tilings stream_k(const Problem& p) {
  const Lists& l = lists();
  if (is_special(p) || p.invariant) return {};
  if (p.dtype == kFp32 || p.out == kFp32 || !p.aligned_c) return {};
  if (p.dtype == kFp8) return as_stream_k(l.promoted);
  if (p.fusion == kGated) return as_stream_k(l.gated_stream_k);
  return as_stream_k(p.fusion == kNone && p.a_order == kRow ? l.stream_k : l.few_stream_k);
}

inline Tilings skinny(const Problem& p) {
  const Lists& l = lists();
  if (is_special(p)) return {};
  if (p.dtype == kFp8) return l.fp8_skinny;
  if (p.dtype == kFp32 || p.a_order == kCol) return {};
  return p.fusion == kGated || p.out == kFp32 ? l.few_skinny : l.skinny;
}

// Whether whole_k lists every cluster for it.
inline bool has_any_cluster(const Problem& p) {
  const bool is_usual = p.a_order == kRow && p.aligned_c && p.out != kFp32 && !is_special(p);
  return is_usual && (p.fusion == kNone || p.fusion == kLinear);
}

inline bool is_plain(const Problem& p) { return has_any_cluster(p) && p.fusion == kNone; }

// Whether the planner may choose it without a tuning table.
inline bool is_offered(const Problem& p, const Tiling& tiling) {
  return !is_plain(p) || (tiling.cluster() <= 4 && !contains(lists().for_tuning, tiling.build()));
}

// A plan for each build that the planner may choose for some size. It has 2 splits if the build is
// one of split_k, or else 1.
inline std::vector<Plan> offered(const Problem& kind, bool every_tiling = false) {
  std::vector<Plan> found;
  const auto add = [&](const Tilings& tilings, int64_t splits) {
    Tilings builds;
    for (const Tiling& it : tilings)
      if ((every_tiling || is_offered(kind, it)) && !contains(builds, it.build()))
        found.push_back({builds.emplace_back(it.build()), splits});
  };
  add(whole_k(kind) + stream_k(kind) + skinny(kind), 1);
  add(split_k(kind), 2);
  return found;
}

}  // namespace speedtrap::planner::tilings
