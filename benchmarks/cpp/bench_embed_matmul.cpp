#include "harness.h"

const speedtrap::bench::Benchmark speedtrap::bench::kBenchmark = {
    "embed_matmul", "the number of ids, and each edge of the table and the weight", 512,
    [](const Run& run) {
      const int64_t n = run.size;
      const Array table = run.array({n, n}), weight = run.array({n, n}), out = run.array({n, n});
      const Array ids = support::make_ids(n, n, run.device);
      run.time({ids, table, weight, out}, 2.0 * n * n * n,
               [&] { embed_matmul(ids, table, weight, out, run.options); });
    }};
