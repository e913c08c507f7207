// Stands in for the GPU, so that parity.py can see what the library would launch. It is linked ahead
// of the library's own objects, and so replaces their functions of the same names.
#include <cstdlib>
#include <map>

#include "cpp/cuda/choice.h"
#include "cpp/jit/jit.h"
#include "cpp/runtime.h"
#include "native/abi.h"

namespace {

speedtrap::api::gpu::NamedCard card;
void (*report)(const char* build, const void* args);
std::string latest_build;

// A cubin's first launch comes right after its build.
int launched(const void* cubin, const void* args) {
  static std::map<const void*, std::string> builds;
  report(builds.try_emplace(cubin, latest_build).first->second.c_str(), args);
  return speedtrap::kOk;
}

}  // namespace

SPEEDTRAP_EXPORT void record(const speedtrap::planner::Card* numbers, const char* name,
                             decltype(report) callback) {
  card = {*numbers, name}, report = callback;
}

#define BUILT_AT_RUN_TIME(launcher) \
  extern "C" int speedtrap_##launcher(const void* cubin, const void* args) { return launched(cubin, args); }
#define BUILT_IN(kernel) \
  extern "C" int speedtrap_##kernel(const void* args, int32_t) { return report(#kernel, args), 0; }

BUILT_AT_RUN_TIME(matmul_cuda_persistent_cpp)
BUILT_AT_RUN_TIME(matmul_cuda_skinny_cpp)
BUILT_IN(skinny_row)
BUILT_IN(skinny_col)
BUILT_IN(skinny_gated)
BUILT_IN(persistent_row)
BUILT_IN(persistent_col)
BUILT_IN(persistent_gated)
BUILT_IN(pieces_row)
BUILT_IN(pieces_col)
BUILT_IN(grouped_row_large)
BUILT_IN(grouped_row_small)
BUILT_IN(grouped_col_large)
BUILT_IN(grouped_col_small)
BUILT_IN(simt)
BUILT_IN(reduce)
BUILT_IN(realign)
BUILT_IN(split)
BUILT_IN(gather)

namespace speedtrap::api {

std::string jit::cubin(const std::string& build) {
  if (std::getenv("SPEEDTRAP_NO_JIT")) throw CannotBuild("SPEEDTRAP_NO_JIT is set");
  return latest_build = build;
}

std::string gpu::why_unavailable() { return ""; }
const gpu::NamedCard& gpu::card_of(void*) { return card; }
gpu::Workspace::~Workspace() = default;
void* gpu::Workspace::take(size_t) { return reinterpret_cast<void*>(1 << 20); }

}  // namespace speedtrap::api
