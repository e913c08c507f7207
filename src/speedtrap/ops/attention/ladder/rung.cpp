// Launches any rung, with one block for each tile of queries.
#include "native/host/launcher.h"
#include "ops/attention/ladder/rung.h"

SPEEDTRAP_KERNEL(speedtrap::host::Cubin* cubin, const speedtrap::flash::RungArgs* args) {
  using namespace speedtrap;
  using namespace flash;
  const RungTraits& rung = *cubin->traits<RungTraits>();
  const AttentionArgs& a = args->call;
  const int64_t heads = int64_t{a.batch} * a.heads,
                tiles = heads * ceil_div(a.queries, rung.queries);
  if (tiles > INT32_MAX) return kUnsupported;
  RungParams p{{}, {}, {}, a, args->scores};
  SPEEDTRAP_TRY(host::ensure_context());
  SPEEDTRAP_TRY(make_row_map(&p.q, a.q, a.size, rung.queries));
  SPEEDTRAP_TRY(make_row_map(&p.k, a.k, a.size, rung.keys));
  SPEEDTRAP_TRY(make_row_map(&p.v, a.v, a.size, rung.keys));
  const host::Launch how{tiles, rung.threads, a.stream, rung.shared_bytes};
  if (args->scores) {
    SPEEDTRAP_TRY(cubin->launch("speedtrap_attention_scores", how, p));
    SPEEDTRAP_TRY(cubin->launch("speedtrap_attention_softmax", {tiles, rung.threads, a.stream}, p));
  }
  return cubin->launch("speedtrap_attention_rung", how, p);
}
