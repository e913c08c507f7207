// NVRTC is opened at its first use, so that the library also loads on a machine without it.
#include <cuda.h>
#include <dlfcn.h>

#include <filesystem>
#include <memory>
#include <sstream>

#include "cpp/environment.h"
#include "cpp/jit/jit.h"

namespace speedtrap::api::jit {
namespace {

// Of the same major version as the CUDA headers among the sources.
std::string library_name() { return "libnvrtc.so." + std::to_string(CUDA_VERSION / 1000); }

void* open_in(const std::string& toolkit) {
  for (const char* folder : {"/lib64/", "/lib/"})
    if (void* const found = dlopen((toolkit + folder + library_name()).c_str(), RTLD_NOW))
      return found;
  return nullptr;
}

// NVRTC opens this second library by name alone, and would not look in its own folder.
void open_builtins(void* library) {
  const auto version = reinterpret_cast<int (*)(int*, int*)>(dlsym(library, "nvrtcVersion"));
  int major, minor;
  Dl_info info;
  if (!version || version(&major, &minor) || !dladdr(reinterpret_cast<void*>(version), &info)) return;
  const std::string name =
      "libnvrtc-builtins.so." + std::to_string(major) + "." + std::to_string(minor);
  dlopen(std::filesystem::path(info.dli_fname).replace_filename(name).c_str(), RTLD_NOW);
}

// Null if there is none.
void* nvrtc_library() {
  static void* const library = [] {
    const std::string chosen = variable("CUDA_HOME");
    void* found = chosen.empty() ? nullptr : open_in(chosen);
    if (!found) found = dlopen(library_name().c_str(), RTLD_NOW);
    for (const char* toolkit : {SPEEDTRAP_TOOLKIT, "/usr/local/cuda"})
      if (!found) found = open_in(toolkit);
    if (found) open_builtins(found);
    return found;
  }();
  return library;
}

// The arguments must have the types of nvrtc.h, which a toolkit need not have. Zero is success.
template <class... Arguments>
int nvrtc(const char* name, Arguments... arguments) {
  void* const library = nvrtc_library();
  void* const function = library ? dlsym(library, name) : nullptr;
  if (!function) throw CannotBuild(library_name() + " is not found; set CUDA_HOME");
  return reinterpret_cast<int (*)(Arguments...)>(function)(arguments...);
}

std::string output_of(void* program, const char* get_size, const char* get) {
  size_t size = 0;
  nvrtc(get_size, program, &size);
  std::string bytes(size, '\0');
  if (!size || nvrtc(get, program, bytes.data())) throw CannotBuild(std::string(get) + " failed");
  return bytes;
}

}  // namespace

std::vector<std::string> options_for(const std::string& build) {
  // Those of toolchains/nvrtc.py, so that the machine code is the same as Python's.
  std::vector<std::string> options{"-std=c++17", "-arch=sm_90a", "-default-device", "-Xptxas=-v"};
  std::istringstream words(build);
  std::string word;
  for (words >> word; words >> word;) options.push_back("-D" + word);
  return options;
}

std::string compile(const std::string& build) {
  std::vector<const char*> names, texts, options;
  for (const Source& it : sources()) names.push_back(it.name), texts.push_back(it.text);
  const std::vector<std::string> spelt = options_for(build);
  for (const std::string& it : spelt) options.push_back(it.c_str());

  const std::string file = build.substr(0, build.find(' ')) + ".cu";
  const std::string text = "#include \"ops/matmul/cuda/" + file + "\"\n";
  void* program = nullptr;
  if (nvrtc("nvrtcCreateProgram", &program, text.c_str(), file.c_str(), int(names.size()),
            texts.data(), names.data()))
    throw CannotBuild("nvrtcCreateProgram failed");
  const auto destroy = [](void* it) { nvrtc("nvrtcDestroyProgram", &it); };
  const std::unique_ptr<void, decltype(destroy)> owner(program, destroy);
  if (nvrtc("nvrtcCompileProgram", program, int(options.size()), options.data()))
    throw CannotBuild(build + " does not compile:\n" +
                      output_of(program, "nvrtcGetProgramLogSize", "nvrtcGetProgramLog").c_str());
  return output_of(program, "nvrtcGetCUBINSize", "nvrtcGetCUBIN");
}

}  // namespace speedtrap::api::jit
