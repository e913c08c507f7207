#include "harness.h"

const speedtrap::bench::Benchmark speedtrap::bench::kBenchmark = {
    "swiglu", "each of m, n and k", 512, [](const Run& run) {
      const int64_t n = run.size;
      const Array x = run.array({n, n}), weight = run.array({2 * n, n}, 0.03f),
                  out = run.array({n, n});
      run.time({x, weight, out}, 4.0 * n * n * n, [&] { swiglu(x, weight, out, run.options); });
    }};
