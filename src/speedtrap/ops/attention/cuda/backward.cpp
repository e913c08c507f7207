// Launches any build of backward.cu, with the kernels that go before and after it.
#include "native/host/launcher.h"
#include "ops/attention/cuda/kernel_params.h"

namespace speedtrap::flash {
namespace {

int run(host::Cubin& cubin, const BackwardArgs& args) {
  const Traits& build = *cubin.traits<Traits>();
  const AttentionArgs& a = args.call;
  host::Gpu gpu;
  SPEEDTRAP_TRY(host::gpu_of(a.stream, &gpu));
  const int64_t workspace_blocks = int64_t{a.batch} * a.heads * args.blocks;
  if (workspace_blocks > INT32_MAX || (build.keeps_keys && args.block_rows != build.block_rows))
    return kUnsupported;

  BackwardParams p{{}, {}, {}, {}, args};
  const int q_box = build.keeps_keys ? build.block_rows : 64,
            k_box = build.keeps_keys ? 64 : build.block_rows;
  SPEEDTRAP_TRY(make_row_map(&p.q, a.q, a.size, q_box));
  SPEEDTRAP_TRY(make_row_map(&p.grad, args.grad, a.size, q_box));
  SPEEDTRAP_TRY(make_row_map(&p.k, a.k, a.size, k_box));
  SPEEDTRAP_TRY(make_row_map(&p.v, a.v, a.size, k_box));
  const bool uneven = a.after < a.queries;
  if (build.keeps_keys) {
    const int heads = a.key_heads * args.head_splits;
    const int64_t bytes =
        int64_t{build.adds_to_dq ? 8 : 4} * a.queries * a.size * (a.heads / heads);
    SPEEDTRAP_TRY(order_jobs(&p.order, a.batch, heads,
                             tiles_of(a.keys, a.sequences, build.tile_rows), 1, bytes, uneven,
                             args.counter));
  } else {
    SPEEDTRAP_TRY(
        order_jobs(&p.order, a.batch, a.heads, tiles_of(a.queries, a.sequences, build.tile_rows),
                   a.heads / a.key_heads, int64_t{4} * a.keys * a.size, uneven, args.counter));
  }

  const auto helper = [&](const char* name, int64_t blocks) {
    return cubin.launch(name, {blocks, kHelperThreads, a.stream, 0, 1, true}, args);
  };
  if (args.is_first) {
    if (a.sequences || a.key_range.data)
      SPEEDTRAP_TRY(helper("speedtrap_attention_bounds", gpu.multiprocessors));
    SPEEDTRAP_TRY(helper("speedtrap_attention_statistics", workspace_blocks));
  }
  const int blocks = std::min<int>(p.order.jobs, gpu.multiprocessors);
  SPEEDTRAP_TRY(cubin.launch("speedtrap_attention_backward",
                             {blocks, build.threads, a.stream, build.shared_bytes, 1, true}, p));
  return build.adds_to_dq ? helper("speedtrap_attention_round_dq", workspace_blocks) : kOk;
}

}  // namespace
}  // namespace speedtrap::flash

SPEEDTRAP_KERNEL(speedtrap::host::Cubin* cubin, const speedtrap::BackwardArgs* args) {
  return speedtrap::flash::run(*cubin, *args);
}
