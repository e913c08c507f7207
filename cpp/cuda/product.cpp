// The Hopper GEMM, in the steps of ops/matmul/cuda/gemm.py: describe the problem, choose a plan, run
// it. The two must stay alike, so that a product has the same bits from C++ as from Python.
#include <algorithm>

#include "cpp/cuda/choice.h"
#include "cpp/cuda/operands.h"
#include "ops/matmul/planner/builds.h"
#include "ops/matmul/planner/stream_k.h"

extern "C" speedtrap::api::GpuKernel speedtrap_simt, speedtrap_reduce;

namespace speedtrap::api::gpu {
namespace {

planner::Name dtype_name(int32_t dtype) {
  return dtype == kFp32 ? planner::kFp32 : dtype == kFp16 ? planner::kFp16 : planner::kBf16;
}

planner::Name order_name(const Operand& x) {
  return x.final_order() == Order::col ? planner::kCol : planner::kRow;
}

planner::Problem describe(const MatmulArgs& p, const Epilogue& e, int32_t out) {
  const Operand a = a_of(p), b = b_of(p, e.gated), c{p.c, p.m, p.n, p.batch, out == kFp32 ? 4 : 2};
  planner::Problem problem{};
  problem.m = p.m, problem.n = p.n, problem.k = p.k, problem.batch = p.batch;
  problem.dtype = dtype_name(p.dtype), problem.out = dtype_name(out);
  problem.a_order = order_name(a), problem.b_order = order_name(b);
  if (e.gated || e.bias || e.activation)
    problem.fusion = e.gated ? planner::kGated : planner::kLinear;
  problem.aligned_c = c.order(kTmaAlign) == Order::row && p.n * c.item_size % kTmaAlign == 0;
  problem.straddling_a = a.straddles(), problem.straddling_b = b.straddles();
  return problem;
}

// Gives the operands the orders that choose_built_in takes.
void conform_to_built_in(Workspace& workspace, MatmulArgs& p, const planner::Problem& problem) {
  if (problem.a_order == planner::kCol) p.a = gathered(workspace, a_of(p), kCacheLine).matrix;
  const bool plain = problem.fusion == planner::kNone && problem.out == problem.dtype;
  if (problem.b_order == planner::kRow && !plain && p.dtype != kFp32) {
    const Operand b = b_of(p, problem.fusion == planner::kGated);
    p.b = gathered(workspace, b.transposed(), kCacheLine).transposed().matrix;
  }
}

// Launches the plan's kernel on `args`, after whatever its operands need.
void run(Workspace& workspace, const Choice& choice, const NamedCard& card, GemmArgs args, Operand a,
         Operand b) {
  const planner::Plan& plan = choice.plan;
  if (plan.tiling.schedule == planner::kSimt) return check_status(choice.launch(args));
  const bool in_pieces = a.item_size == 4;
  if (in_pieces) {
    args.flag = split(workspace, a, b);
  } else {
    const auto copied = [&](const Operand& x, int64_t hint) {
      return (plan.hints & hint) || x.order(kTmaAlign) == Order::neither;
    };
    realign(workspace, a, copied(a, planner::kCopyA), b, copied(b, planner::kCopyB));
  }
  if (plan.tiling.stream_k)
    args.workspace = workspace.take(planner::stream_k::workspace_bytes(plan.tiling, card));
  GemmArgs rewritten = args;
  rewritten.product.a = a.matrix, rewritten.product.b = b.matrix;
  check_status(choice.launch(rewritten));
  // It has work only if a value had no such pieces.
  if (in_pieces) check_status(speedtrap_simt(&args, kFp32));
}

void multiply_into(MatmulArgs p, const Epilogue& e, int32_t out) {
  // A dimension of size 1 can have any stride.
  p.c.col_stride = 1, p.c.row_stride = std::max(p.c.row_stride, p.n);
  Workspace workspace(p.stream);
  const NamedCard& card = card_of(p.stream);
  planner::Problem problem = describe(p, e, out);
  std::optional<Choice> choice = choose(problem, card);
  if (!choice) {
    conform_to_built_in(workspace, p, problem);
    problem = describe(p, e, out);
    choice = choose_built_in(problem, card);
  }

  const planner::Plan& plan = choice->plan;
  const Operand a = a_of(p), b = b_of(p, e.gated);
  GemmArgs args{p, e};
  args.product.dtype = out;
  args.splits = plan.splits, args.band = plan.band, args.stages = plan.stages;
  args.cluster_m = plan.tiling.cluster_m, args.cluster_n = plan.tiling.cluster_n;
  args.hints = plan.hints, args.multiprocessors = card.multiprocessors;
  if (plan.tiling.n != plan.tiling.built_n()) args.tile_cols = plan.tiling.n;
  if (!planner::needs_reduce(problem, plan)) return run(workspace, *choice, card, args, a, b);

  GemmArgs partial = args;
  MatmulArgs& sums = partial.product;
  partial.epilogue = {}, sums.n = b.cols, sums.dtype = kFp32;
  if (plan.splits > 1 || e.gated)
    sums.c = {workspace.take(4 * p.batch * plan.splits * p.m * sums.n), sums.n, 1, p.m * sums.n};
  run(workspace, *choice, card, partial, a, b);
  args.product.a = args.product.b = sums.c, args.product.k = sums.n;
  check_status(speedtrap_reduce(&args, out));
}

}  // namespace

void multiply(const MatmulArgs& p, const Epilogue& e) { multiply_into(p, e, p.dtype); }
void multiply_to_fp32(const MatmulArgs& p) { multiply_into(p, {}, kFp32); }

}  // namespace speedtrap::api::gpu
