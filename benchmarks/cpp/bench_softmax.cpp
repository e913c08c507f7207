#include "harness.h"

const speedtrap::bench::Benchmark speedtrap::bench::kBenchmark = {
    "softmax", "the length of each of 64 rows", 1 << 14, [](const Run& run) {
      const Array x = run.array({64, run.size}), out = run.array(x.shape);
      run.time({x, out}, 0, [&] { softmax(x, out, run.options); });
    }};
