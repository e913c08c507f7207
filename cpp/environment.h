// The environment variables that the library shares with the Python package.
#pragma once

#include <cstdlib>
#include <string>

namespace speedtrap::api {

// Empty if it is not set.
inline std::string variable(const char* name) {
  const char* const value = std::getenv(name);
  return value ? value : "";
}

// The path that `own` names, or else `leaf` in the XDG folder that `xdg` names, which defaults to
// `usual` in the home folder. Empty if that leaves no place.
inline std::string user_path(const char* own, const char* xdg, const char* usual, const char* leaf) {
  const std::string chosen = variable(own), folder = variable(xdg), home = variable("HOME");
  if (!chosen.empty()) return chosen.rfind("~/", 0) == 0 ? home + chosen.substr(1) : chosen;
  if (!folder.empty()) return folder + "/" + leaf;
  return home.empty() ? "" : home + "/" + usual + "/" + leaf;
}

}  // namespace speedtrap::api
