// Builds the GEMM's tilings at run time: there are too many for CMake to build them all.
#pragma once

#include <stdexcept>
#include <string>
#include <vector>

namespace speedtrap::api::jit {

// A file of device code, under the name by which it is included.
struct Source {
  const char *name, *text;
};

// Those inside the library: see cmake/jit.cmake.
const std::vector<Source>& sources();

struct CannotBuild : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// NVRTC's options for a Build of ops/matmul/planner/builds.h.
std::vector<std::string> options_for(const std::string& build);

// Its cubin, from NVRTC.
std::string compile(const std::string& build);

// Its cubin, from the cache on disk if that has it. If not, it is compiled and put there.
std::string cubin(const std::string& build);

}  // namespace speedtrap::api::jit
