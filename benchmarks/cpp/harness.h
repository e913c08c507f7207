// The command line and the stopwatch of the native benchmarks. Each bench_<op>.cpp defines
// kBenchmark.
#pragma once

#include <functional>

#include "cpp/support/array.h"
#include "speedtrap/speedtrap.h"

namespace speedtrap::bench {

using support::Array;

struct Run {
  Device device = Device::cpu;
  Dtype dtype = Dtype::fp32;
  int64_t size = 0, iters = 100;
  Options options;

  Array array(Shape shape, float scale = 1) const {
    return {std::move(shape), dtype, device, scale};
  }
  // Times `call` and prints the result. `traffic` is each tensor that it reads or writes once.
  void time(std::initializer_list<Tensor> traffic, double flops,
            const std::function<void()>& call) const;
};

struct Benchmark {
  const char* op;
  const char* size_means;
  int64_t usual_size;
  void (*body)(const Run&);
};

extern const Benchmark kBenchmark;

}  // namespace speedtrap::bench
