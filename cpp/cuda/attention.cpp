// Chooses among the attention kernels as ops/attention/cuda/launch.py does.
#include "cpp/attention.h"

#include "cpp/arguments.h"
#include "cpp/runtime.h"
#include "native/cuda/types.h"
#include "ops/attention/cuda/params.h"

// Each kind of kernel has a build for each head size, with a soft cap and without.
#define SPEEDTRAP_BUILDS(kind)                                                                    \
  extern "C" speedtrap::api::GpuKernel speedtrap_##kind##_64_0, speedtrap_##kind##_64_1,          \
      speedtrap_##kind##_128_0, speedtrap_##kind##_128_1, speedtrap_##kind##_256_0,               \
      speedtrap_##kind##_256_1;                                                                   \
  static speedtrap::api::GpuKernel* const kind##_builds[3][2] = {                                 \
      {speedtrap_##kind##_64_0, speedtrap_##kind##_64_1},                                         \
      {speedtrap_##kind##_128_0, speedtrap_##kind##_128_1},                                       \
      {speedtrap_##kind##_256_0, speedtrap_##kind##_256_1}};
SPEEDTRAP_BUILDS(forward)
SPEEDTRAP_BUILDS(decode)
SPEEDTRAP_BUILDS(paged)

namespace speedtrap::api::gpu {
namespace {

bool is_aligned(const Heads& x) {
  return cuda::aligned16(x.data) && (x.batch_stride | x.head_stride | x.row_stride) % 8 == 0;
}

bool splits_keys(const AttentionArgs& a) {
  if (a.keys == 0 || a.key_lengths.data) return true;  // With no keys, TMA would have nothing to map.
  const bool is_narrow = int64_t{4} * a.batch * a.heads <= multiprocessors() && a.keys >= 2048;
  return !a.sequences && (a.queries <= 16 || (a.queries <= 64 && is_narrow));
}

}  // namespace

void attend(const AttentionArgs& a) {
  if (a.dtype == kFp32) unsupported("attention on a GPU takes fp16 or bf16");
  if (a.size % 8 || a.size > 256) unsupported("the head size must be a multiple of 8, up to 256");
  if (!(a.scale > 1e-30f)) unsupported("the scale must be positive");
  for (const Heads& x : {a.q, a.k, a.v, a.out})
    if (!is_aligned(x)) unsupported("the rows of q, k, v and out must be aligned to 16 bytes");
  const int size = a.size <= 64 ? 0 : a.size <= 128 ? 1 : 2, capped = a.softcap != 0;
  Workspace workspace(a.stream);
  if (splits_keys(a)) {
    const int most = 2 * multiprocessors();
    void* const partials = workspace.take(sizeof(float) * most * kDecodeRows * (a.size + 4));
    const DecodeArgs args{a, static_cast<float*>(partials), most};
    check_status((a.key_lengths.data ? paged_builds : decode_builds)[size][capped](&args, a.dtype));
  } else {
    const ForwardArgs args{a, workspace.take(kCounterBytes)};
    check_status(forward_builds[size][capped](&args, a.dtype));
  }
}

}  // namespace speedtrap::api::gpu
