#include "harness.h"

#include <algorithm>
#include <charconv>
#include <chrono>
#include <cstdio>

namespace speedtrap::bench {
namespace {

const std::vector<std::string> kDevices = {"cpu", "cuda"}, kDtypes = {"fp32", "fp16", "bf16"};

[[noreturn]] void refuse(const std::string& why) {
  throw Error(Error::Kind::invalid_argument, why);
}

int choice(const std::string& option, const std::string& text,
           const std::vector<std::string>& names) {
  const auto found = std::find(names.begin(), names.end(), text);
  if (found == names.end()) refuse(option + " cannot be '" + text + "'; see --help");
  return found - names.begin();
}

int32_t count(const std::string& option, const std::string& text) {
  int32_t value = 0;
  const auto [end, fault] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (fault != std::errc{} || *end || value < 1)
    refuse(option + " must be a whole number from 1 to 2147483647, not '" + text + "'");
  return value;
}

Run parse(const std::vector<std::string>& words) {
  Run run;
  run.size = kBenchmark.usual_size;
  for (size_t at = 0; at < words.size(); ++at) {
    const size_t equals = words[at].find('=');
    const std::string option = words[at].substr(0, equals);
    const auto value = [&] {
      if (equals != std::string::npos) return words[at].substr(equals + 1);
      if (++at == words.size()) refuse(option + " needs a value");
      return words[at];
    };
    if (option == "--device")
      run.device = Device(choice(option, value(), kDevices));
    else if (option == "--dtype")
      run.dtype = Dtype(choice(option, value(), kDtypes));
    else if (option == "--size")
      run.size = count(option, value());
    else if (option == "--iters")
      run.iters = count(option, value());
    else if (option == "--threads")
      run.options.threads = count(option, value());
    else
      refuse("unknown option '" + option + "'; see --help");
  }
  return run;
}

}  // namespace

void Run::time(std::initializer_list<Tensor> traffic, double flops,
               const std::function<void()>& call) const {
  const auto microseconds_each = [&](int64_t calls) {
    const auto start = std::chrono::steady_clock::now();
    for (int64_t i = 0; i < calls; ++i) call();
    synchronize(device, options);
    const std::chrono::duration<double, std::micro> spent =
        std::chrono::steady_clock::now() - start;
    return spent.count() / calls;
  };
  microseconds_each(std::min<int64_t>(iters, 3));
  const double each = microseconds_each(iters);
  double bytes = 0;
  for (const Tensor& x : traffic) bytes += x.elements() * item_size(x.dtype);
  std::printf("%s device=%s dtype=%s size=%lld iters=%lld: %.2f us a call, %.1f GB/s",
              kBenchmark.op, kDevices[int(device)].c_str(), kDtypes[int(dtype)].c_str(),
              static_cast<long long>(size), static_cast<long long>(iters), each,
              bytes / each / 1e3);
  flops ? std::printf(", %.1f GFLOPS\n", flops / each / 1e3) : std::printf("\n");
}

}  // namespace speedtrap::bench

int main(int count, char** arguments) {
  using namespace speedtrap;
  const std::vector<std::string> words(arguments + 1, arguments + count);
  const bench::Benchmark& benchmark = bench::kBenchmark;
  if (std::count(words.begin(), words.end(), "--help") ||
      std::count(words.begin(), words.end(), "-h")) {
    std::printf(
        "usage: bench_%s [--device cpu|cuda] [--dtype fp32|fp16|bf16] [--size N] [--iters N] "
        "[--threads N]\n--size is %s (default %lld).\n"
        "Prints the mean wall time of calls on the same tensors, so caches are warm.\n",
        benchmark.op, benchmark.size_means, static_cast<long long>(benchmark.usual_size));
    return 0;
  }
  try {
    benchmark.body(bench::parse(words));
    return 0;
  } catch (const Error& error) {
    std::fprintf(stderr, "bench_%s: %s\n", benchmark.op, error.what());
    return error.kind() == Error::Kind::unavailable ? 3
           : error.kind() == Error::Kind::failed    ? 1
                                                    : 2;
  } catch (const std::bad_alloc&) {
    std::fprintf(stderr, "bench_%s: out of memory\n", benchmark.op);
    return 1;
  }
}
