// The counting sort of args.h, on one thread.
#include <vector>

#include "ops/grouped_matmul/routing/args.h"

SPEEDTRAP_KERNEL(const speedtrap::SortArgs* p) {
  const auto bucket = [=](int i) {
    return uint64_t(p->ids[i]) < uint64_t(p->experts) ? p->ids[i] : p->experts;
  };
  std::vector<int32_t> next(p->experts + 2);
  for (int i = 0; i < p->count; ++i) ++next[bucket(i) + 1];
  for (int expert = 0; expert < p->experts; ++expert)
    p->ends[expert] = next[expert + 1] += next[expert];
  for (int i = 0; i < p->count; ++i) p->tokens[p->places[i] = next[bucket(i)]++] = i / p->choices;
  return speedtrap::kOk;
}
