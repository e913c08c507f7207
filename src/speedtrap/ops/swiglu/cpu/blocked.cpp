// Two blocked matmuls a slab. The gate's sums wait in fp32 for the up projection's.
//
// b is the transposed weight, with 2n columns: those of the gate, then those of the up projection.
#include "ops/matmul/cpu/blocked.h"

#include "ops/linear/cpu/activation.h"

SPEEDTRAP_KERNEL(const speedtrap::MatmulArgs* args) {
  using namespace speedtrap::cpu;
  return gemm::for_each_slab(*args, [&](auto isa, auto element, gemm::Slab slab) {
    using T = decltype(element);
    using Isa = decltype(isa);
    using S = Simd<Isa::lanes>;
    float* const gate = gemm::scratch<gemm::kOther>(slab.rows * slab.cols);
    if (int status = gemm::sum_slab<Isa, T>(*args, slab, {gate, slab.cols}, [](auto...) {}))
      return status;

    speedtrap::MatmulArgs up = *args;
    up.b.data = gemm::element<T>(args->b, 0, args->n);
    return gemm::multiply_slab<Isa, T>(
        up, slab, [=](const auto& sums, int64_t i, int64_t j, auto count) {
          return Activations<S>::silu(S::load(gate + i * slab.cols + j, count)) * sums;
        });
  });
}
