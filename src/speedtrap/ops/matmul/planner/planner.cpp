// The planner as C functions, for ../cuda/native_planner.py. The C++ API includes the headers.
#include "ops/matmul/planner/builds.h"
#include "ops/matmul/planner/rank.h"

using namespace speedtrap::planner;

namespace {

// The bytes of an answer, or the text of an error. They last until the thread's next call.
struct Reply {
  const char* data;
  int64_t size;
  bool failed;
};

struct Trial {
  Problem problem;
  Plan plan;
  Card card;
};

template <class T>
std::string bytes(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

template <class T>
std::string bytes(const std::vector<T>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}

std::string bytes(const Build& build) { return build.text; }

template <class Function>
Reply reply(Function answer) {
  thread_local std::string kept;
  bool failed = false;
  try {
    kept = bytes(answer());
  } catch (const std::exception& error) {
    kept = error.what();
    failed = true;
  }
  return {kept.data(), int64_t(kept.size()), failed};
}

const Problem& checked(const Problem& p) {
  if (std::min({p.m, p.n, p.k, p.batch}) < 1)
    throw std::invalid_argument("a product with a size below 1 has no plan");
  return p;
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

Reply planner_sizes() {
  return reply([] { return std::vector<int64_t>{sizeof(Problem), sizeof(Tiling), sizeof(Plan)}; });
}

Reply planner_plans(const Problem* p, const Card* card, const bool* every_tiling) {
  return reply([&] { return plans(checked(*p), *card, *every_tiling); });
}

Reply planner_offered(const Problem* kind, const bool* every_tiling) {
  return reply([&] { return tilings::offered(*kind, *every_tiling); });
}

Reply planner_can_run(const Problem* p, const Plan* plan) {
  return reply([&] { return can_run(checked(*p), *plan); });
}

// Here and below, constants or networks that are null stand for the fitted ones.
Reply planner_rank(const Problem* p, const Card* card, const Plan* offered, const int64_t* count,
                   const Constants* constants, const double* networks) {
  return reply([&] {
    return rank(checked(*p), *card, {offered, offered + *count}, constants ? *constants : kFitted,
                networks ? networks : correction::kTrained);
  });
}

Reply planner_choose(const Problem* p, const Card* card) {
  return reply([&] { return rank(*p, *card, plans(checked(*p), *card)); });
}

Reply planner_estimates(const Trial* trials, const int64_t* count, const Constants* constants) {
  return reply([&] {
    std::vector<Estimate> found;
    for (const Trial* it = trials; it < trials + *count; ++it)
      found.push_back(
          estimate(checked(it->problem), it->plan, it->card, constants ? *constants : kFitted));
    return found;
  });
}

Reply planner_features(const Trial* trials, const int64_t* count, const Constants* constants) {
  return reply([&] {
    std::vector<double> found;
    for (const Trial* it = trials; it < trials + *count; ++it) {
      const auto& [p, plan, card] = *it;
      const Estimate first = estimate(checked(p), plan, card, constants ? *constants : kFitted);
      const std::vector<double> row = correction::features({p, plan, card}, first);
      found.insert(found.end(), row.begin(), row.end());
    }
    return found;
  });
}

Reply planner_workspace_bytes(const Tiling* tiling, const Card* card) {
  return reply([&] { return stream_k::workspace_bytes(*tiling, *card); });
}

Reply planner_needs_reduce(const Problem* p, const Plan* plan) {
  return reply([&] { return needs_reduce(*p, *plan); });
}

Reply planner_product_build(const Problem* p, const Plan* plan) {
  return reply([&] { return product_build(*p, *plan); });
}

Reply planner_reduce_build(const Problem* p) {
  return reply([&] { return reduce_build(*p); });
}

}  // extern "C"
#pragma GCC visibility pop
