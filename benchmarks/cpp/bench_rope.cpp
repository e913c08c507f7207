#include "harness.h"

const speedtrap::bench::Benchmark speedtrap::bench::kBenchmark = {
    "rope", "the length of a sequence with 32 and 8 heads of 128", 4096, [](const Run& run) {
      const Array q = run.array({1, 32, run.size, 128}), k = run.array({1, 8, run.size, 128});
      const Array cos = run.array({run.size, 128}), sin = run.array(cos.shape);
      const Array q_out = run.array(q.shape), k_out = run.array(k.shape);
      run.time({q, k, cos, sin, q_out, k_out}, 0,
               [&] { rope(q, k, cos, sin, q_out, k_out, run.options); });
    }};
