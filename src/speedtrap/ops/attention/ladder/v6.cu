// Rung 6: the longest tiles first. Under a causal mask the last tile of a head has the most keys,
// and the GPU starts blocks in order, so rung 5 ends with a few long tiles and idle
// multiprocessors.
#include "ops/attention/ladder/overlapped.cuh"

namespace speedtrap::flash {

// --8<-- [start:rung]
// Sorting all tiles by length would have every head in flight at once, and keys would come from
// memory each time. So tiles are sorted within sections of as many heads as fit in L2.
SPEEDTRAP_DEVICE Work<128, 128> longest_first(const AttentionArgs& a) {
  const int heads = a.batch * a.heads, tiles = Work<128, 128>::tiles(a);
  const int fitting = (24 << 20) / (2 * sizeof(T) * a.size) / a.keys * (a.heads / a.key_heads);
  const int section = clamp(fitting, 1, heads);
  // Counted from the end, so that the last section is a whole one.
  const int from_end = gridDim.x - 1 - blockIdx.x, first = from_end / tiles / section * section;
  const int width = min(section, heads - first), within = from_end - first * tiles;
  return {a, first + within % width, within / width};
}
// --8<-- [end:rung]

extern "C" __global__ void __launch_bounds__(kThreads, 1)
    speedtrap_attention_rung(const __grid_constant__ RungParams p) {
  const Work<128, 128> work = longest_first(p.call);
  specialise(p, work, [&](Shared& shared) { consume_overlapped(work, shared); });
}

}  // namespace speedtrap::flash
