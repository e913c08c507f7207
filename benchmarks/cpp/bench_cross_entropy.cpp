#include "harness.h"

const speedtrap::bench::Benchmark speedtrap::bench::kBenchmark = {
    "cross_entropy", "the classes of each of 512 rows", 32000, [](const Run& run) {
      const Array logits = run.array({512, run.size}), losses({512}, Dtype::fp32, run.device);
      const Array labels = support::make_ids(512, run.size, run.device);
      run.time({logits, labels, losses}, 0,
               [&] { cross_entropy(logits, labels, losses, -100, run.options); });
    }};
