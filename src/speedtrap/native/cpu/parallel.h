// Shares a loop among threads.
#pragma once

#include <algorithm>
#include <cstdint>

namespace speedtrap::cpu {

// Calls `body(first, end)` on equal parts of [0, count), each on a thread of its own. One item
// costs about `work` simple operations; a thread is woken only for enough of them.
template <class Body>
void share_range(int64_t count, int64_t work, int threads, Body body) {
  constexpr int64_t kThreadWork = 1 << 15;
  const int64_t worthwhile = std::min(count, count * work / kThreadWork);
  const int parts = std::clamp<int64_t>(worthwhile, 1, std::max(threads, 1));
  if (parts == 1) return body(int64_t{0}, count);
#pragma omp parallel for num_threads(parts) schedule(static)
  for (int part = 0; part < parts; ++part) body(count * part / parts, count * (part + 1) / parts);
}

}  // namespace speedtrap::cpu
