#include "harness.h"

const speedtrap::bench::Benchmark speedtrap::bench::kBenchmark = {
    "grouped_matmul", "each edge of the 8 weights, and the rows of each one's group", 256,
    [](const Run& run) {
      const int64_t n = run.size, groups = 8;
      const Array x = run.array({groups * n, n}), weights = run.array({groups, n, n});
      const Array out = run.array({groups * n, n});
      Array ends({groups}, Dtype::int32, run.device);
      std::vector<float> values;
      for (int64_t g = 1; g <= groups; ++g) values.push_back(g * n);
      ends.write(values);
      run.time({x, weights, out}, 2.0 * groups * n * n * n,
               [&] { grouped_matmul(x, weights, ends, out, run.options); });
    }};
