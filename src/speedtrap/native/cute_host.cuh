// Gives a function that CuTe DSL exported under the name `script` our entry point.
#pragma once

#include "native/slots.h"

// The exported header only prints the errors of loading.
static cudaError_t load_error = cudaSuccess;
#define CUTE_DSL_CUDA_ERROR_CHECK(call)                                     \
  if (const cudaError_t error = (call); error != cudaSuccess) load_error = error;

#include "script.h"

// The export holds its machine code as plain data. This copy lies where cuobjdump looks for it.
asm(".pushsection .nv_fatbin, \"a\"\n.balign 8\n.incbin \"script.fatbin\"\n.popsection");

namespace {

// The wrapper's parameters are the module, the function's own, and the stream.
template <class... Parameters>
int call_wrapper(int32_t (*wrapper)(Parameters...), void* module, const speedtrap::Slots& slots) {
  int64_t values[sizeof...(Parameters)] = {reinterpret_cast<int64_t>(module)};
  constexpr int last = sizeof...(Parameters) - 1;
  for (int i = 1; i < last; ++i) values[i] = slots.values[i - 1];
  values[last] = reinterpret_cast<int64_t>(slots.stream);
  return speedtrap::call_with_slots(wrapper, values);
}

}  // namespace

SPEEDTRAP_KERNEL(const speedtrap::Slots* slots) {
  static script_Kernel_Module_t module = [] {
    script_Kernel_Module_t loaded{};
    script_Kernel_Module_Load(&loaded);
    return loaded;
  }();
  return load_error ? load_error : call_wrapper(&cute_dsl_script_wrapper, &module, *slots);
}
