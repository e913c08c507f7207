#include "harness.h"

const speedtrap::bench::Benchmark speedtrap::bench::kBenchmark = {
    "add", "the number of elements", 1 << 20, [](const Run& run) {
      const Array a = run.array({run.size}), b = run.array({run.size}), out = run.array({run.size});
      run.time({a, b, out}, 0, [&] { add(a, b, out, run.options); });
    }};
