// Which plan runs a product, and the kernel that was built for it.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "ops/matmul/planner/problem.h"

namespace speedtrap::api::gpu {

// As ops/matmul/cuda/card.py describes it: the part of the GPU that a stream runs on.
struct NamedCard : planner::Card {
  std::string name;
};

// The result lasts as long as the process.
const NamedCard& card_of(void* stream);

// The entry in the user's tuning table, which `speedtrap tune` writes.
std::optional<planner::Plan> tuned_plan(const std::string& card, const planner::Problem& problem);

struct Choice {
  planner::Plan plan;
  std::function<int(const GemmArgs&)> launch;
};

// The plan that Python chooses; nothing if its tiling cannot be built on this machine.
std::optional<Choice> choose(const planner::Problem& problem, const NamedCard& card);

// The best of the few tilings that CMake has built. They take a row-major a. For 16-bit operands
// with an epilogue or an fp32 result, they take a column-major b.
Choice choose_built_in(const planner::Problem& problem, const NamedCard& card);

}  // namespace speedtrap::api::gpu
