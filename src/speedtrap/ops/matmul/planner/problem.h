// The types of the GEMM's planner: what is asked, on what card, and one way to run it.
//
// Problem, Tiling and Plan have the fields of their namesakes in ../cuda/problem.py, in the same
// order: an int is an int64_t here, and a str is a Name.
#pragma once

#include <cstdint>
#include <cstring>
#include <stdexcept>
#include <tuple>
#include <utility>

#include "ops/matmul/cuda/gemm_args.h"

namespace speedtrap::planner {

// A short word. It is spelt the same in Python, in tuning tables and in the kernels' macros.
struct Name {
  char text[16];

  bool operator==(const Name& other) const { return !std::memcmp(text, other.text, sizeof text); }
  bool operator!=(const Name& other) const { return !(*this == other); }
  bool operator<(const Name& other) const { return std::memcmp(text, other.text, sizeof text) < 0; }
};

constexpr Name kBf16{"bf16"}, kFp16{"fp16"}, kFp32{"fp32"}, kFp8{"fp8"};
constexpr Name kTf32{"tf32"};  // fp32 operands that are rounded as they are loaded.
constexpr Name kRow{"row"}, kCol{"col"};

// What an epilogue does: see Fusion in epilogue.cuh.
constexpr Name kNone{"none"}, kLinear{"linear"}, kScaled{"scaled"}, kGated{"gated"};
constexpr Name kKept{"kept"};

// Each Schedule of persistent_config.cuh, then the two other kernels.
constexpr Name kPlain{"plain"}, kDeferred{"deferred"}, kPingpong{"pingpong"}, kPromoted{"promoted"};
constexpr Name kSkinny{"skinny"}, kSimt{"simt"};

// Hints for the host, beside Hint of gemm_args.h: realign a straddling operand first.
constexpr int64_t kCopyA = 256, kCopyB = 512;

inline int64_t item_size(Name dtype) {
  return dtype == kFp32 || dtype == kTf32 ? 4 : dtype == kFp8 ? 1 : 2;
}

inline int64_t ceil_div(int64_t x, int64_t y) {
  if (y <= 0) throw std::invalid_argument("the plan does not suit this problem and card");
  return (x + y - 1) / y;
}

// All that the choice of a plan depends on, the card aside.
struct Problem {
  int64_t m, n, k, batch;
  Name dtype, out, a_order, b_order;
  Name fusion = kNone;
  bool aligned_c = true;  // Whether TMA can write the result.
  // Whether the operand's lines start between cache lines, which doubles its loads' cost.
  bool straddling_a = false, straddling_b = false;
  Name aux = kNone;        // See Aux in persistent_params.h.
  bool invariant = false;  // Whether a row's bits must not depend on the other rows.

  // Those of b, which are twice the result's if the product is gated.
  int64_t columns() const { return fusion == kGated ? 2 * n : n; }

  // b.T @ a.T, which is what a swapped tiling works on.
  Problem transposed() const {
    Problem p = *this;
    std::swap(p.m, p.n);
    std::swap(p.straddling_a, p.straddling_b);
    p.a_order = b_order == kCol ? kRow : kCol;
    p.b_order = a_order == kCol ? kRow : kCol;
    return p;
  }
};

constexpr int kLargestCluster = 8;

struct Card {
  int64_t multiprocessors;
  double bandwidth;                 // Of its memory, in bytes a microsecond.
  int64_t filled[kLargestCluster];  // How many multiprocessors clusters of 1, 2, … blocks can fill.

  // How many blocks run at once in clusters of that size; 0 if not even one cluster fits.
  int64_t places(int64_t cluster) const {
    return 1 <= cluster && cluster <= kLargestCluster ? filled[cluster - 1] : 0;
  }
};

// A build of a kernel, and the size of its tiles and clusters.
struct Tiling {
  Name schedule;
  int64_t m, n, cluster_m = 1, cluster_n = 1, consumers = 2;
  // If set, m, n, the cluster and the kernel's hints are those of the transposed product.
  bool swapped = false;
  // If set, a plan's splits apply to the tiles of the last wave alone: see ../cuda/stream_k.h.
  bool stream_k = false;

  int64_t cluster() const { return cluster_m * cluster_n; }

  // One whose width is an odd multiple of 8 runs on the build that is 8 wider, and passes its own
  // as GemmArgs::tile_cols.
  int64_t built_n() const { return (n + 15) / 16 * 16; }

  // What all tilings on its build have in common.
  Tiling build() const { return {schedule, m, built_n(), 1, 1, consumers, swapped, stream_k}; }

  // The problem as this tiling's kernel sees it.
  Problem view(const Problem& p) const { return swapped ? p.transposed() : p; }

  auto fields() const {
    return std::tie(schedule, m, n, cluster_m, cluster_n, consumers, swapped, stream_k);
  }
  bool operator==(const Tiling& other) const { return fields() == other.fields(); }
};

// A tiling, and the run-time fields of GemmArgs.
struct Plan {
  Tiling tiling;
  int64_t splits = 1, band = 0, stages = 0, hints = 0;

  // Any fixed order will do: it settles which of two plans wins when their estimates are equal.
  bool operator<(const Plan& other) const {
    if (!(tiling == other.tiling)) return tiling.fields() < other.tiling.fields();
    return std::tie(splits, band, stages, hints) <
           std::tie(other.splits, other.band, other.stages, other.hints);
  }
};

}  // namespace speedtrap::planner
