#include "harness.h"

const speedtrap::bench::Benchmark speedtrap::bench::kBenchmark = {
    "rnn_cell", "the input size, with batch 8, hidden size 256 and output size 128", 1024,
    [](const Run& run) {
      const Array x = run.array({8, run.size}), hidden = run.array({8, 256});
      const Array i2h = run.array({256, run.size + 256}, 0.03f), i2h_bias = run.array({256});
      const Array h2o = run.array({128, 256}), h2o_bias = run.array({128});
      const Array output = run.array({8, 128}), state = run.array({8, 256});
      run.time({x, hidden, i2h, i2h_bias, h2o, h2o_bias, output, state},
               16.0 * (i2h.elements() + h2o.elements()), [&] {
                 rnn_cell(x, hidden, i2h, i2h_bias, h2o, h2o_bias, output, state, run.options);
               });
    }};
