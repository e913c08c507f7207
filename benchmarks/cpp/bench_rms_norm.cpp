#include "harness.h"

const speedtrap::bench::Benchmark speedtrap::bench::kBenchmark = {
    "rms_norm", "the length of each of 64 rows", 1 << 14, [](const Run& run) {
      const Array x = run.array({64, run.size}), weight = run.array({run.size});
      const Array out = run.array(x.shape);
      const std::optional<Tensor> scale = weight;
      run.time({x, weight, out}, 0, [&] { rms_norm(x, scale, out, 1e-6f, run.options); });
    }};
