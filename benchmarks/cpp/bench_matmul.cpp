#include "harness.h"

const speedtrap::bench::Benchmark speedtrap::bench::kBenchmark = {
    "matmul", "each of m, n and k", 512, [](const Run& run) {
      const int64_t n = run.size;
      const Array a = run.array({n, n}), b = run.array({n, n}), out = run.array({n, n});
      run.time({a, b, out}, 2.0 * n * n * n, [&] { matmul(a, b, out, run.options); });
    }};
