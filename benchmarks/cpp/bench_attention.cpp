#include "harness.h"

const speedtrap::bench::Benchmark speedtrap::bench::kBenchmark = {
    "attention", "the length of a sequence with 16 heads of size 128", 1024, [](const Run& run) {
      const Shape shape{1, 16, run.size, 128};
      const Array q = run.array(shape), k = run.array(shape), v = run.array(shape), out = run.array(shape);
      run.time({q, k, v, out}, 4.0 * q.elements() * run.size,
               [&] { attention(q, k, v, std::nullopt, out, {}, run.options); });
    }};
