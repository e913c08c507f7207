// The blocked matmul, with bias and activation applied to its fp32 sums while they are in cache.
#include "ops/matmul/cpu/blocked.h"

#include "ops/linear/cpu/activation.h"

SPEEDTRAP_KERNEL(const speedtrap::LinearArgs* args) {
  using namespace speedtrap::cpu;
  return gemm::for_each_slab(args->product, [&](auto isa, auto element, gemm::Slab slab) {
    using T = decltype(element);
    using S = Simd<decltype(isa)::lanes>;
    const T* const bias = args->bias ? static_cast<const T*>(args->bias) + slab.left : nullptr;
    const int32_t activation = args->activation;
    return gemm::multiply_slab<decltype(isa), T>(
        args->product, slab, [=](const auto& sums, int64_t, int64_t j, auto count) {
          return Activations<S>::apply(activation, bias ? sums + S::load(bias + j, count) : sums);
        });
  });
}
