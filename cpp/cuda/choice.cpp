// Chooses a plan as ops/matmul/cuda/planner.py does, and finds or builds its kernel.
#include "cpp/cuda/choice.h"

#include "cpp/arguments.h"
#include "cpp/jit/jit.h"
#include "cpp/runtime.h"
#include "cpp/warn.h"
#include "native/host/launcher.h"
#include "ops/matmul/planner/builds.h"
#include "ops/matmul/planner/rank.h"

// From cmake/kernels.cmake: two launchers, which take any cubin, and the built-in kernels.
extern "C" {
int speedtrap_matmul_cuda_persistent_cpp(speedtrap::host::Cubin*, const speedtrap::GemmArgs*);
int speedtrap_matmul_cuda_skinny_cpp(speedtrap::host::Cubin*, const speedtrap::GemmArgs*);
speedtrap::api::GpuKernel speedtrap_skinny_row, speedtrap_skinny_col, speedtrap_skinny_gated,
    speedtrap_persistent_row, speedtrap_persistent_col, speedtrap_persistent_gated, speedtrap_sums,
    speedtrap_pieces_row, speedtrap_pieces_col, speedtrap_simt;
}

namespace speedtrap::api::gpu {
namespace {

using planner::Plan;
using planner::Problem;
using planner::Tiling;

// Null if it cannot be built. A thread waits only for the build that it needs.
host::Cubin* loaded(const std::string& build) {
  struct Entry {
    std::mutex lock;
    bool tried = false;
    std::string image;
    std::optional<host::Cubin> cubin;
  };
  static std::mutex lock;
  static auto& entries = *new std::map<std::string, Entry>;  // The driver may outlive statics.
  Entry& entry = (std::lock_guard(lock), entries[build]);
  const std::lock_guard guard(entry.lock);
  if (!entry.tried) try {
      entry.image = jit::cubin(build);
      entry.cubin.emplace(entry.image.data());
    } catch (const jit::CannotBuild& error) {
      static std::atomic<bool> warned = false;
      if (!warned.exchange(true))
        warn(std::string("a product falls back to a built-in tiling, since the best cannot be "
                         "built: ") + error.what());
    }
  entry.tried = true;
  return entry.cubin ? &*entry.cubin : nullptr;
}

Choice on_built_in(const Problem& p, const Plan& plan) {
  const bool by_cols = p.b_order == planner::kCol, gated = p.fusion == planner::kGated;
  GpuKernel* kernel;
  if (plan.tiling.schedule == planner::kSimt)
    kernel = speedtrap_simt;
  else if (p.dtype == planner::kFp32)
    kernel = by_cols ? speedtrap_pieces_col : speedtrap_pieces_row;
  else if (p.out == planner::kFp32)
    kernel = speedtrap_sums;
  else if (plan.tiling.schedule == planner::kSkinny)
    kernel = gated ? speedtrap_skinny_gated : by_cols ? speedtrap_skinny_col : speedtrap_skinny_row;
  else if (gated)
    kernel = speedtrap_persistent_gated;
  else
    kernel = by_cols ? speedtrap_persistent_col : speedtrap_persistent_row;
  const DType dtype = p.dtype == planner::kFp32 ? kFp32 : p.dtype == planner::kFp16 ? kFp16 : kBf16;
  return {plan, [=](const GemmArgs& args) { return kernel(&args, dtype); }};
}

std::optional<Choice> with_kernel(const Problem& p, const Plan& plan) {
  if (plan.tiling.schedule == planner::kSimt) return on_built_in(p, plan);  // It has one build.
  host::Cubin* const cubin = loaded(planner::product_build(p, plan).text);
  if (!cubin) return std::nullopt;
  const auto launcher = plan.tiling.schedule == planner::kSkinny
                            ? speedtrap_matmul_cuda_skinny_cpp
                            : speedtrap_matmul_cuda_persistent_cpp;
  return Choice{plan, [=](const GemmArgs& args) { return launcher(cubin, &args); }};
}

// A tuning table can hold anything.
bool suits(const Problem& p, const Plan& tuned) try {
  return planner::can_run(p, tuned);
} catch (const std::invalid_argument&) {
  return false;
}

std::optional<Choice> best(const Problem& p, const NamedCard& card) {
  if (const std::optional<Plan> tuned = tuned_plan(card.name, p)) {
    if (!suits(p, *tuned))
      warn("a tuned plan cannot run: tune again");
    else if (std::optional<Choice> choice = with_kernel(p, *tuned))
      return choice;
  }
  return with_kernel(p, planner::rank(p, card, planner::plans(p, card)).at(0).plan);
}

// The tilings are those of cmake/kernels.cmake.
Choice best_built_in(const Problem& p, const NamedCard& card) {
  planner::Plans plans;
  const bool has_pairs = card.places(2) > 0;
  if (p.dtype == planner::kFp32) {
    const Tiling simt{planner::kSimt, 64, 64}, pieces{planner::kPromoted, 256, 128, 1, 2};
    planner::add_whole_k(plans, p, simt, card);
    planner::add_split_k(plans, p, simt, card);
    if (has_pairs) planner::add_whole_k(plans, p, pieces, card);
  } else {
    const Tiling skinny{planner::kSkinny, 64, 64}, persistent{planner::kDeferred, 128, 256, 2, 1};
    plans.push_back({skinny});
    for (const int64_t splits : {2, 4, 8})
      if (planner::blocks_of(p, skinny) * splits <= 2 * card.places(splits) && p.k >= 256 * splits)
        plans.push_back({skinny, splits});
    if (has_pairs && p.aligned_c && p.out == p.dtype)
      planner::add_whole_k(plans, p, persistent, card);
  }
  return on_built_in(p, planner::rank(p, card, plans).at(0).plan);
}

// Each thread plans a problem once, as long as it has not seen thousands.
template <auto kChoose>
auto remembered(const Problem& p, const NamedCard& card) {
  const auto key = std::tuple(p.m, p.n, p.k, p.batch, p.dtype, p.out, p.a_order, p.b_order, p.fusion,
                              p.aligned_c, p.straddling_a, p.straddling_b, &card);
  thread_local std::map<std::decay_t<decltype(key)>, decltype(kChoose(p, card))> known;
  if (const auto found = known.find(key); found != known.end()) return found->second;
  if (known.size() >= 16384) known.clear();
  return known.emplace(key, kChoose(p, card)).first->second;
}

}  // namespace

std::optional<Choice> choose(const Problem& problem, const NamedCard& card) {
  return remembered<best>(problem, card);
}

Choice choose_built_in(const Problem& problem, const NamedCard& card) {
  return remembered<best_built_in>(problem, card);
}

}  // namespace speedtrap::api::gpu
