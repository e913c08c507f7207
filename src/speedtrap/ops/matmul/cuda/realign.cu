// Copies operands whose lines TMA cannot address to lines that start on 16 bytes. The units are
// bytes. A thread reads the two aligned runs that its own overlaps, and shifts them into place.
#include "ops/matmul/cuda/lines.cuh"

namespace speedtrap::cuda {
namespace {

struct Realign {
  static constexpr int kRun = 16;

  static SPEEDTRAP_DEVICE void rewrite(const LinesArgs&, const Lines& x, int64_t plane,
                                       int64_t line, int64_t first) {
    if (first >= x.width) return;
    const auto* from =
        static_cast<const uint8_t*>(x.source) + plane * x.plane_stride + line * x.line_stride + first;
    const int skew = reinterpret_cast<uintptr_t>(from) % kRun;
    uint32_t w[8] = {};
    if (first >= skew && first - skew + 2 * kRun <= x.width) {
      const auto* aligned = reinterpret_cast<const uint4*>(from - skew);
      const uint4 low = aligned[0], high = aligned[1];
      w[0] = low.x, w[1] = low.y, w[2] = low.z, w[3] = low.w;
      w[4] = high.x, w[5] = high.y, w[6] = high.z, w[7] = high.w;
#pragma unroll
      for (int i = 0; i < 6; ++i) w[i] = skew & 8 ? w[i + 2] : w[i];
#pragma unroll
      for (int i = 0; i < 5; ++i) w[i] = skew & 4 ? w[i + 1] : w[i];
#pragma unroll
      for (int i = 0; i < 4; ++i) w[i] = __funnelshift_r(w[i], w[i + 1], skew % 4 * 8);
    } else {  // At either end of a line, where those runs would reach outside it.
#pragma unroll
      for (int i = 0; i < kRun; ++i)
        if (first + i < x.width) w[i / 4] |= uint32_t{from[i]} << i % 4 * 8;
    }
    auto* to = static_cast<uint8_t*>(x.target) + (plane * x.lines + line) * x.pitch + first;
    *reinterpret_cast<uint4*>(to) = {w[0], w[1], w[2], w[3]};
  }
};

}  // namespace

SPEEDTRAP_REWRITE_LINES(Realign)

}  // namespace speedtrap::cuda
