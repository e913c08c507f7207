// Lists of tilings, and the short notation that tilings.h writes them in.
#pragma once

#include <algorithm>
#include <cstdlib>
#include <vector>

#include "ops/matmul/planner/problem.h"

namespace speedtrap::planner {

using Tilings = std::vector<Tiling>;

// From sizes such as "128x256/2x1 64x128": each a tile, and its cluster if there is one.
inline Tilings of(Name schedule, const char* sizes) {
  const auto next_number = [&] {
    char* end;
    const int64_t number = std::strtol(sizes + (*sizes == 'x' || *sizes == '/'), &end, 10);
    if (number < 1) throw std::invalid_argument("a list of tilings is misspelt");
    sizes = end;
    return number;
  };
  Tilings tilings;
  while (*sizes) {
    Tiling it{schedule, next_number(), next_number()};
    if (*sizes == '/') it.cluster_m = next_number(), it.cluster_n = next_number();
    if (schedule != kSkinny && schedule != kSimt)
      it.consumers = it.m == 64 ? 1 : it.m == 192 ? 3 : 2;
    tilings.push_back(it);
  }
  return tilings;
}

inline Tilings operator+(Tilings left, const Tilings& right) {
  left.insert(left.end(), right.begin(), right.end());
  return left;
}

inline Tilings swapped(Name schedule, const char* sizes) {
  Tilings tilings = of(schedule, sizes);
  for (Tiling& it : tilings) it.swapped = true;
  return tilings;
}

inline Tilings as_stream_k(Tilings tilings) {
  for (Tiling& it : tilings) it.stream_k = true;
  return tilings;
}

// Each of these builds in every cluster that can share its tiles out. With `narrower`, also with
// tiles of 8 columns fewer, where the build allows: see kCanNarrow in persistent_config.cuh.
inline Tilings every_launch_of(const Tilings& builds, bool narrower = true) {
  constexpr int64_t kClusters[][2] = {{1, 1}, {2, 1}, {1, 2}, {2, 2}, {4, 1}, {1, 4}, {4, 2}};
  Tilings all;
  for (Tiling it : builds)
    for (const auto [rows, cols] : kClusters) {
      if (it.n % (8 * rows)) continue;
      it.cluster_m = rows, it.cluster_n = cols;
      all.push_back(it);
      if (narrower && it.schedule == kDeferred && it.n % 64) all.emplace_back(it).n -= 8;
    }
  return all;
}

inline bool contains(const Tilings& tilings, const Tiling& tiling) {
  return std::find(tilings.begin(), tilings.end(), tiling) != tilings.end();
}

}  // namespace speedtrap::planner
