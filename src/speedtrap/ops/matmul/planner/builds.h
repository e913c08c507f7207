// Which cubins run a plan.
#pragma once

#include <string>

#include "ops/matmul/planner/problem.h"

namespace speedtrap::planner {

// The name of a .cu file in ../cuda, then its macros: "reduce DTYPE=bf16".
struct Build {
  std::string text;

  Build& with(const char* macro, Name value) {
    text.append(" ").append(macro).append("=").append(value.text);
    return *this;
  }
  Build& with(const char* macro, int64_t value) {
    with(macro, Name{}).text += std::to_string(value);
    return *this;
  }
};

// Whether the product goes through fp32 sums in memory, which reduce.cu then finishes.
inline bool needs_reduce(const Problem& p, const Plan& plan) {
  if (plan.tiling.schedule == kSkinny || plan.tiling.stream_k) return false;
  return plan.splits > 1 || (p.dtype == kFp32 && p.fusion != kNone);
}

inline Build reduce_build(const Problem& p) { return Build{"reduce"}.with("DTYPE", p.out); }

inline Build product_build(const Problem& p, const Plan& plan) {
  const Tiling& t = plan.tiling;
  if (t.schedule == kSimt) return {"simt"};
  const bool pieces = p.dtype == kFp32, partial = needs_reduce(p, plan);
  Build build{t.schedule == kSkinny ? "skinny" : "persistent"};
  build.with("DTYPE", pieces ? kBf16 : p.dtype)
      .with("A_ORDER", p.a_order)
      .with("B_ORDER", p.b_order)
      .with("TILE_M", t.m)
      .with("TILE_N", t.built_n())
      .with("OUT", partial ? kFp32 : p.out);
  if (t.schedule == kSkinny)  // It decides the rest of its epilogue at run time.
    return build.with("FUSION", p.fusion == kGated ? kGated : kNone);
  if (p.aux != kNone) build.with("AUX", p.aux);
  return build.with("FUSION", partial ? kNone : p.fusion)
      .with("SCHEDULE", t.schedule)
      .with("CONSUMERS", t.consumers)
      .with("ALIGNED_C", p.aligned_c && !partial && p.out != kFp32)
      .with("PIECES", pieces)
      .with("SWAPPED", t.swapped)
      .with("STREAM_K", t.stream_k);
}

}  // namespace speedtrap::planner
