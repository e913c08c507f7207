// Rung 0: attention as it is written down. Three kernels pass the whole matrix of scores to each
// other through global memory.
#include "native/cuda/reduce.cuh"
#include "ops/attention/ladder/fma_products.cuh"

namespace speedtrap::flash {

extern "C" __constant__ RungTraits speedtrap_traits{64, 64, 128, 2 * sizeof(Tile)};

// The scores of one of the block's queries.
SPEEDTRAP_DEVICE float* scores_of(const RungParams& p, const RowRange& queries, int row) {
  const int64_t head = int64_t{queries.batch} * p.call.heads + queries.head;
  return p.scores + (head * p.call.queries + queries.first + row) * p.call.keys;
}

// Calls visit(score, its place in global memory) for each of a thread's scores that exists.
template <class Visit>
SPEEDTRAP_DEVICE void for_each(Accumulator<64>& scores, const RungParams& p,
                               const RowRange& queries, int block, Visit visit) {
  const int first = 16 * warp_index();
#pragma unroll
  for (int i = 0; i < 32; ++i) {
    const int row = first + scores.row(i), key = 64 * block + scores.col(i);
    if (row < queries.count && key < p.call.keys)
      visit(scores.sums[i], scores_of(p, queries, row)[key]);
  }
}

extern "C" __global__ void speedtrap_attention_scores(const __grid_constant__ RungParams p) {
  extern __shared__ Tile tiles[];
  const Work<64, 64> work(p.call);
  copy_rows(tiles[0], p.call.q, work.queries, p.call.size);
  for (int block = work.first_block; block < work.end_block; ++block) {
    copy_rows(tiles[1], p.call.k, work.keys(block), p.call.size);
    __syncthreads();
    Accumulator<64> scores = fma_scores(tiles[0], tiles[1]);
    work.mask(scores, block);
    for_each(scores, p, work.queries, block,
             [&](float score, float& stored) { stored = score * p.call.scale; });
    __syncthreads();
  }
}

// --8<-- [start:rung]
// A warp takes a row at a time, and reads it three times.
extern "C" __global__ void speedtrap_attention_softmax(const __grid_constant__ RungParams p) {
  const Work<64, 64> work(p.call);
  const int first = 64 * work.first_block + lane_index(),
            end = min(64 * work.end_block, p.call.keys);
  for (int query = warp_index(); query < work.queries.count; query += 4) {
    float* const row = scores_of(p, work.queries, query);
    float largest = -INFINITY, sum = 0;
    for (int key = first; key < end; key += 32) largest = fmaxf(largest, row[key]);
    largest = max_lanes(largest);
    for (int key = first; key < end; key += 32) sum += __expf(row[key] - largest);
    sum = sum_lanes(sum);
    for (int key = first; key < end; key += 32)
      row[key] = largest == -INFINITY ? 0 : __fdividef(__expf(row[key] - largest), sum);
  }
}
// --8<-- [end:rung]

extern "C" __global__ void speedtrap_attention_rung(const __grid_constant__ RungParams p) {
  extern __shared__ Tile tiles[];
  const Work<64, 64> work(p.call);
  Accumulator<kSize> output{};
  for (int block = work.first_block; block < work.end_block; ++block) {
    Accumulator<64> weights{};
    for_each(weights, p, work.queries, block, [](float& weight, float stored) { weight = stored; });
    copy_rows(tiles[0], p.call.v, work.keys(block), p.call.size);
    __syncthreads();
    fma_add_values(output, weights, tiles[0]);
    __syncthreads();
  }
  work.write(output, {{1, 1}});
}

}  // namespace speedtrap::flash
