// Programmatic dependent launch: a kernel that is launched with `overlap` may start while the one
// before it in the stream still runs. Before Hopper these calls do nothing.
#pragma once

#include "native/cuda/element.cuh"

namespace speedtrap::cuda {

// Such a kernel must call this before it reads or writes global memory.
SPEEDTRAP_DEVICE void wait_for_earlier_kernels() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

// Lets the next kernel start its set-up, if it was launched with `overlap`.
SPEEDTRAP_DEVICE void admit_next_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

}  // namespace speedtrap::cuda
