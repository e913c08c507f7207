// a * b in fp32, rounded once.
#include "ops/mul/args.h"
#include "ops/elementwise/cpu.h"

SPEEDTRAP_KERNEL(const speedtrap::MulArgs* args) {
  return speedtrap::cpu::map_binary(*args, [](const auto& a, const auto& b) { return a * b; });
}
