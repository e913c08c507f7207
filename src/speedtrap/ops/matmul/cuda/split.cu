// Splits each fp32 value into three bf16 pieces whose sum is exactly that value, so that tensor
// cores can multiply them. The units are elements; each plane becomes three.
//
// Some values have no such pieces: infinities, NaN, and those near either end of the range. If
// there is one, *flag becomes 1; the tensor-core kernel then does nothing, and simt.cu takes over.
#include "ops/matmul/cuda/lines.cuh"

namespace speedtrap::cuda {
namespace {

struct Split {
  static constexpr int kRun = 8;

  static SPEEDTRAP_DEVICE void rewrite(const LinesArgs& args, const Lines& x, int64_t plane,
                                       int64_t line, int64_t first) {
    const float* from =
        static_cast<const float*>(x.source) + plane * x.plane_stride + line * x.line_stride + first;
    alignas(16) float v[kRun];
    if (first + kRun <= x.width && reinterpret_cast<uintptr_t>(from) % 16 == 0) {
      for (int i = 0; i < 2; ++i)
        reinterpret_cast<float4*>(v)[i] = reinterpret_cast<const float4*>(from)[i];
    } else {
#pragma unroll
      for (int i = 0; i < kRun; ++i) v[i] = first + i < x.width ? from[i] : 0.0f;
    }
    bool ordinary = true;
#pragma unroll
    for (const float value : v)
      ordinary &= value == 0 || (fabsf(value) >= 0x1p-100f && fabsf(value) < 0x1p126f);
    if (!ordinary) *args.flag = 1;

#pragma unroll
    for (int piece = 0; piece < 3; ++piece) {
      uint32_t pairs[kRun / 2];
#pragma unroll
      for (int i = 0; i < kRun / 2; ++i) {
        pairs[i] = pack_pair<bf16>(v[2 * i], v[2 * i + 1]);
        v[2 * i] -= __uint_as_float(pairs[i] << 16);
        v[2 * i + 1] -= __uint_as_float(pairs[i] & 0xffff0000);
      }
      bf16* to = static_cast<bf16*>(x.target) + ((3 * plane + piece) * x.lines + line) * x.pitch + first;
      *reinterpret_cast<uint4*>(to) = {pairs[0], pairs[1], pairs[2], pairs[3]};
    }
  }
};

}  // namespace

SPEEDTRAP_REWRITE_LINES(Split)

}  // namespace speedtrap::cuda
