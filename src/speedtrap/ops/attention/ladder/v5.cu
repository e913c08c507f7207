// Rung 5: the softmax runs while the tensor cores do.
#include "ops/attention/ladder/overlapped.cuh"

namespace speedtrap::flash {

extern "C" __global__ void __launch_bounds__(kThreads, 1)
    speedtrap_attention_rung(const __grid_constant__ RungParams p) {
  const Work<128, 128> work(p.call);
  specialise(p, work, [&](Shared& shared) { consume_overlapped(work, shared); });
}

}  // namespace speedtrap::flash
