#include "harness.h"

const speedtrap::bench::Benchmark speedtrap::bench::kBenchmark = {
    "linear", "each of m, n and k; the layer has a bias and GELU", 512, [](const Run& run) {
      const int64_t n = run.size;
      const Array x = run.array({n, n}), weight = run.array({n, n}, 0.03f), bias = run.array({n});
      const Array out = run.array({n, n});
      run.time({x, weight, bias, out}, 2.0 * n * n * n,
               [&] { linear(x, weight, bias, out, Activate::gelu, run.options); });
    }};
