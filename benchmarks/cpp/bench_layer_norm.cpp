#include "harness.h"

const speedtrap::bench::Benchmark speedtrap::bench::kBenchmark = {
    "layer_norm", "the length of each of 64 rows", 1 << 14, [](const Run& run) {
      const Array x = run.array({64, run.size}), out = run.array(x.shape);
      const Array weight = run.array({run.size}), bias = run.array({run.size});
      const std::optional<Tensor> scale = weight, shift = bias;
      run.time({x, weight, bias, out}, 0,
               [&] { layer_norm(x, scale, shift, out, 1e-5f, run.options); });
    }};
