// Keeps cubins in the folder `cpp` of the build cache. A file is named after all that went into it,
// and holds the cubin and then its checksum. No path goes in, so the cache can be moved.
#include <sys/stat.h>
#include <unistd.h>

#include <cinttypes>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "cpp/environment.h"
#include "cpp/jit/jit.h"
#include "cpp/warn.h"

namespace speedtrap::api::jit {
namespace {

constexpr size_t kDigestSize = 16;

// FNV-1a, in hexadecimal.
std::string digest(std::string_view bytes) {
  uint64_t hash = 0xcbf29ce484222325;
  for (const unsigned char byte : bytes) hash = (hash ^ byte) * 0x100000001b3;
  char text[kDigestSize + 1];
  std::snprintf(text, sizeof text, "%016" PRIx64, hash);
  return text;
}

// Empty if there is no place for a cache.
std::string path_of(const std::string& build) {
  static const std::string of_sources = [] {
    std::string all;
    for (const Source& it : sources()) all += it.name + digest(it.text);
    return digest(all);
  }();
  std::string inputs = of_sources;
  for (const std::string& option : options_for(build)) inputs += " " + option;
  const std::string root = user_path("SPEEDTRAP_CACHE", "XDG_CACHE_HOME", ".cache", "speedtrap");
  if (root.empty()) return "";
  return root + "/cpp/" + build.substr(0, build.find(' ')) + "-" + digest(inputs) + ".cubin";
}

// Empty if the file is missing or damaged.
std::string load(const std::string& path) {
  std::ostringstream read;
  read << std::ifstream(path, std::ios::binary).rdbuf();
  const std::string bytes = read.str();
  if (bytes.size() <= kDigestSize) return "";
  const std::string image = bytes.substr(0, bytes.size() - kDigestSize);
  return bytes.substr(image.size()) == digest(image) ? image : "";
}

// It is renamed into place, so that processes that start together never read half a file.
bool store(const std::string& path, const std::string& image) {
  std::error_code ignored;
  std::filesystem::create_directories(std::filesystem::path(path).parent_path(), ignored);
  std::string unfinished = path + ".XXXXXX";
  const int file = mkstemp(unfinished.data());
  if (file < 0) return false;
  const std::string bytes = image + digest(image);
  bool stored = write(file, bytes.data(), bytes.size()) == ssize_t(bytes.size());
  fchmod(file, 0644);
  stored = !close(file) && stored && !std::rename(unfinished.c_str(), path.c_str());
  if (!stored) unlink(unfinished.c_str());
  return stored;
}

}  // namespace

std::string cubin(const std::string& build) {
  const std::string path = path_of(build);
  if (std::string image = load(path); !image.empty()) return image;
  if (const std::string no_jit = variable("SPEEDTRAP_NO_JIT"); !no_jit.empty() && no_jit != "0")
    throw CannotBuild("it is not in the cache, and SPEEDTRAP_NO_JIT forbids building it");
  std::string image = compile(build);
  if (path.empty() || !store(path, image)) {
    [[maybe_unused]] static const bool warned =
        (warn("cannot write to the cache, so each run builds its kernels; set SPEEDTRAP_CACHE"), 1);
  }
  return image;
}

}  // namespace speedtrap::api::jit
