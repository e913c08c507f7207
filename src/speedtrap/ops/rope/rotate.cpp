// The heads of one position are neighbours in the grid, so they find cos and sin in the cache.
#include "ops/rope/args.h"
#include "ops/row_group/kernel.h"

namespace speedtrap {

template <class Group>
SPEEDTRAP_PORTABLE void rotate(Group& group, const RopeArgs& p) {
  const int64_t half = p.grid.cols, all_heads = p.heads + p.key_heads;
  group.for_rows([&](int64_t i) {
    const int64_t token = i / all_heads, item = token / p.length,
                  position = token - item * p.length;
    const int64_t place = i - token * all_heads;
    const bool is_key = place >= p.heads;
    const int64_t head = is_key ? place - p.heads : place;
    const auto row = [&](const RopeRows& x, int64_t first) {
      const int64_t start = item * x.batch_stride + position * x.position_stride + first;
      return group.row({x.data, x.head_stride}, head, start);
    };
    const auto in = [&](int64_t first) { return is_key ? row(p.k, first) : row(p.q, first); };
    const auto out = [&](int64_t first) {
      return is_key ? row(p.k_out, first) : row(p.q_out, first);
    };
    const float sign = p.transposed ? -1 : 1;
    group.each([&](auto at) {
      const auto a = in(0)[at], b = in(half)[at];
      const auto cos_a = row(p.cos, 0)[at], cos_b = row(p.cos, half)[at];
      const auto sin_a = row(p.sin, p.transposed ? half : 0)[at];
      const auto sin_b = row(p.sin, p.transposed ? 0 : half)[at];
      out(0).set(at, a * cos_a - sign * b * sin_a);
      out(half).set(at, b * cos_b + sign * a * sin_b);
    });
  });
}

}  // namespace speedtrap

SPEEDTRAP_ROW_GROUP_KERNEL(speedtrap::rotate, speedtrap::RopeArgs, 1)
