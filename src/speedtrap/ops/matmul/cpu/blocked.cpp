// The blocked matmul of blocked.h, with no epilogue.
#include "ops/matmul/cpu/blocked.h"

SPEEDTRAP_KERNEL(const speedtrap::MatmulArgs* args) {
  return speedtrap::cpu::gemm::multiply(*args);
}
