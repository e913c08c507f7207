// For what costs speed but is no failure.
#pragma once

#include <cstdio>
#include <string>

namespace speedtrap::api {

inline void warn(const std::string& message) {
  std::fprintf(stderr, "speedtrap: %s\n", message.c_str());
}

}  // namespace speedtrap::api
