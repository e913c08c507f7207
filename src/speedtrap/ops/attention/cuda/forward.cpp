// Launches any build of forward.cu.
#include "native/host/launcher.h"
#include "ops/attention/cuda/kernel_params.h"

namespace speedtrap::flash {
namespace {

int run(host::Cubin& cubin, const ForwardArgs& args) {
  const Traits& build = *cubin.traits<Traits>();
  const AttentionArgs& a = args.call;
  host::Gpu gpu;
  SPEEDTRAP_TRY(host::gpu_of(a.stream, &gpu));
  ForwardParams p{{}, {}, {}, a};
  SPEEDTRAP_TRY(make_row_map(&p.q, a.q, a.size, 64));
  const bool paged = a.page_table.data;
  const int sizes = a.page_size | build.block_rows;  // Its lowest bit divides both.
  p.box_rows = paged ? sizes & -sizes : build.block_rows;
  if (paged) p.page_size = cuda::Divisor(a.page_size);
  SPEEDTRAP_TRY(make_row_map(&p.k, a.k, a.size, p.box_rows));
  SPEEDTRAP_TRY(make_row_map(&p.v, a.v, a.size, p.box_rows));
  SPEEDTRAP_TRY(order_jobs(&p.order, a.batch, a.heads,
                           tiles_of(a.queries, a.sequences, build.tile_rows), a.heads / a.key_heads,
                           int64_t{4} * a.keys * a.size, a.after < a.queries, args.counter));
  if (a.sequences || a.key_range.data || paged) {
    const host::Launch how{
        a.sequences || paged ? gpu.multiprocessors : 1, kHelperThreads, a.stream, 0, 1, true};
    SPEEDTRAP_TRY(cubin.launch("speedtrap_attention_bounds", how, a));
  }
  const int blocks = std::min<int>(p.order.jobs, gpu.multiprocessors);
  return cubin.launch("speedtrap_attention_forward",
                      {blocks, build.threads, a.stream, build.shared_bytes, 1, true}, p);
}

}  // namespace
}  // namespace speedtrap::flash

SPEEDTRAP_KERNEL(speedtrap::host::Cubin* cubin, const speedtrap::ForwardArgs* args) {
  return speedtrap::flash::run(*cubin, *args);
}
