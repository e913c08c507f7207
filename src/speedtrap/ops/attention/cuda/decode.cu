// Attention for a few queries against many keys, in a plain or a paged cache. It is bound by
// memory.
//
// The query heads that share a key head are rows of one tile, so each key is read once. The keys
// are split among warps, the blocks of a cluster, and if that does not fill the GPU, among several
// clusters. Each warp has a pipeline of its own. Partial results are merged by their log-sum-exp:
// in shared memory, then across the cluster, and only for several clusters by a second kernel.
//
//   DTYPE, SIZE, CAPPED  as in forward.cu
//   PAGED                whether keys are found through a page table
//   WARPS, STAGES        of a block; the chunks of keys that a warp has in shared memory
#include "native/cuda/async_copy.cuh"
#include "native/cuda/cluster.cuh"
#include "native/cuda/dependent_launch.cuh"
#include "ops/attention/cuda/bounds.cuh"
#include "ops/attention/cuda/decode_params.h"
#include "ops/attention/cuda/mask.cuh"
#include "ops/attention/cuda/softmax.cuh"
#include "ops/attention/cuda/warp_products.cuh"

namespace speedtrap::flash {
namespace {

using T = DTYPE;
using Chunk = RowTile<T, kChunkKeys, SIZE>;

constexpr int kThreads = 32 * WARPS;
constexpr int kFours = SIZE / 4;  // Results are merged four columns at a time.

// Four columns of the result over some of the keys, and the log2 of those keys' sum of
// exponentials.
struct Partial {
  float4 values;
  float log;
};

// `partial(i)` gives each of `count`. One with no keys has zeros and a log of -inf.
template <class Get>
SPEEDTRAP_DEVICE Partial merge(int count, Get partial) {
  float largest = -INFINITY, total = 0;
#pragma unroll 4
  for (int i = 0; i < count; ++i) largest = fmaxf(largest, partial(i).log);
  if (largest == -INFINITY) largest = 0;
  float4 sum{};
#pragma unroll 4
  for (int i = 0; i < count; ++i) {
    const auto [x, log] = partial(i);
    const float weight = fast_exp2(log - largest);
    total += weight;
    sum = {fmaf(weight, x.x, sum.x), fmaf(weight, x.y, sum.y), fmaf(weight, x.z, sum.z),
           fmaf(weight, x.w, sum.w)};
  }
  const float by = total == 0 ? 0 : __fdividef(1, total);
  return {{sum.x * by, sum.y * by, sum.z * by, sum.w * by}, largest + __log2f(total)};
}

struct Shared {
  union {
    Chunk chunks[STAGES][2];  // Keys and values.
    struct {
      float rows[kDecodeRows][SIZE + 8], logs[kDecodeRows];
    } result;
  } of_warp[WARPS];
  // What the blocks of the cluster have sent to this one.
  float4 received[kDecodeRows * kFours + kLargestCluster];
  float received_logs[kDecodeRows * kFours + kLargestCluster];
};

// Its rows are the heads of a group for one query, then for the next.
struct Job {
  const DecodeParams& p;
  int batch, key_head, first_row, rows;

  SPEEDTRAP_DEVICE Job(const DecodeParams& p, unsigned index) : p(p) {
    const auto [head, row_tile] = p.row_tiles.divide(index);
    const auto [item, head_of_item] = p.key_heads.divide(head);
    batch = item, key_head = head_of_item, first_row = row_tile * kDecodeRows;
    rows = min(int(p.group.value) * p.call.queries - first_row, kDecodeRows);
  }

  SPEEDTRAP_DEVICE int query(int row) const { return p.group.divide(first_row + row).quotient; }
  SPEEDTRAP_DEVICE int head(int row) const {
    return key_head * p.group.value + p.group.divide(first_row + row).remainder;
  }

  SPEEDTRAP_DEVICE void write(int row, int col, const Partial& result) const {
    const AttentionArgs& a = p.call;
    const float4 x = result.values;
    *reinterpret_cast<uint2*>(row_of<T>(a.out, batch, head(row), query(row)) + col) = {
        pack_pair<T>(x.x, x.y), pack_pair<T>(x.z, x.w)};
    if (a.lse && col == 0)
      a.lse[(int64_t{batch} * a.heads + head(row)) * a.queries + query(row)] =
          result.log * (1 / kLog2E);
  }
};

// In the workspace, a row of a partial result is followed by its log.
SPEEDTRAP_DEVICE float* partial_row(const DecodeParams& p, unsigned job, int part, int row) {
  return p.partials + ((job * p.parts.value + part) * kDecodeRows + row) * (p.call.size + 4);
}

// Copies a warp's chunks into its stages, in order. Lanes 0 to 15 each find one key, and the
// others its value.
class Loader {
 public:
  SPEEDTRAP_DEVICE Loader(const Job& job, Span keys, int first, int end)
      : job_(job), keys_(keys), next_(first), end_(min(end, keys.length)) {
    look_up();
  }

  SPEEDTRAP_DEVICE void load(Chunk (&to)[2]) {
    if (next_ < end_) {
      const AttentionArgs& a = job_.p.call;
      const int lane = lane_index(), key = next_ + lane % 16;
      int item = job_.batch, row = keys_.begin + key;
      if constexpr (PAGED) {
        item = clamp(page_, 0, a.pages - 1), row = job_.p.page_size.divide(key).remainder;
        saw_bad_page |= item != page_;
      }
      const T* const mine = lane < 16 ? row_of<T>(a.k, item, job_.key_head, row)
                                      : row_of<T>(a.v, item, job_.key_head, row);
      constexpr int at_once = SIZE < 256 ? 8 : PAGED && CAPPED ? 4 : 2;  // No register spills.
#pragma unroll at_once
      for (int i = 0; i < 32; i += 4) {
        const int row = i % 16 + lane / 8;
        const T* const from = reinterpret_cast<const T*>(
            __shfl_sync(~0u, reinterpret_cast<uintptr_t>(mine), i + lane / 8));
#pragma unroll
        for (int panel = 0; panel < SIZE; panel += 64) {
          const int col = panel + lane % 8 * 8;
          copy_async(to[i / 16].at(row, col), from + col, next_ + row < end_ && col < a.size);
        }
      }
      next_ += WARPS * kChunkKeys;
      look_up();
    }
    commit_copies();
  }

  bool saw_bad_page = false;

 private:
  // A chunk ahead, so that the copies need not wait for the table.
  SPEEDTRAP_DEVICE void look_up() {
    const int key = next_ + lane_index() % 16;
    if constexpr (PAGED)
      page_ = key < end_
                  ? read(job_.p.call.page_table, job_.batch, job_.p.page_size.divide(key).quotient)
                  : 0;
  }

  const Job& job_;
  const Span keys_;
  int next_;
  const int end_;
  int64_t page_;
};

// One warp's share of split number `split`, into its `result`.
SPEEDTRAP_DEVICE void attend(const Job& job, int split, Shared& shared, int warp) {
  const AttentionArgs& a = job.p.call;
  const Span keys = cached_keys_of(a, job.batch);
  const int shift = keys.length - a.queries;
  const int first_chunk = clamp(job.query(0) + shift - a.before, 0, keys.length) / kChunkKeys;
  const int chunks =
      ceil_div(clamp(job.query(job.rows - 1) + shift + a.after + 1, 0, keys.length), kChunkKeys) -
      first_chunk;
  const int share =
      job.p.parts.divide(job.p.cluster.divide(max(chunks, 1) - 1).quotient).quotient + 1;
  const int first = (first_chunk + split * share + warp) * kChunkKeys;
  const int end = (first_chunk + min((split + 1) * share, chunks)) * kChunkKeys;

  auto& memory = shared.of_warp[warp];
  Loader loader(job, keys, first, end);
#pragma unroll
  for (int stage = 0; stage < STAGES; ++stage) loader.load(memory.chunks[stage]);

  Accumulator<SIZE> output{};
  Fragment<T, SIZE> q;
  read_queries(q, a.size, [&](int half) {
    const int row = output.row(2 * half);
    return row < job.rows ? row_of<T>(a.q, job.batch, job.head(row), job.query(row)) : nullptr;
  });
  int places[2];
#pragma unroll
  for (int half = 0; half < 2; ++half)
    places[half] = job.query(min(output.row(2 * half), job.rows - 1)) + shift;

  const Scaling<CAPPED> scaling{a};
  OnlineSoftmax softmax;
  OnlineSoftmax::Factors factors;
  softmax.clear();
  for (int key = first, stage = 0; key < end;
       key += WARPS * kChunkKeys, stage = stage + 1 == STAGES ? 0 : stage + 1) {
    wait_copies<STAGES - 1>();
    __syncwarp();
    Accumulator<kChunkKeys> scores = warp_scores(q, memory.chunks[stage][0]);
    scaling.cap(scores);
    hide_from(scores, [&](int half) { return min(places[half] + a.after + 1, keys.length) - key; });
    hide_before(scores, [&](int half) { return places[half] - a.before - key; });
    if (softmax.add<false>(scores, scaling.factor(), factors)) scale_rows(output, factors);
    add_values(output, scores, memory.chunks[stage][1]);
    __syncwarp();
    loader.load(memory.chunks[stage]);
  }
  admit_next_kernel();
  if (loader.saw_bad_page)
    assert(!"speedtrap.paged_attention: page_table names a page that does not exist");

  float logs[2];
  softmax.finish(scaling.factor(), factors, logs);
  scale_rows(output, factors);
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    const int row = output.row(2 * half);
    if (row >= job.rows) break;
    memory.result.logs[row] = logs[half];
#pragma unroll
    for (int i = 0; i < SIZE / 2; i += 4)
      *reinterpret_cast<float2*>(&memory.result.rows[row][output.col(i)]) = {
          output.sums[i + 2 * half], output.sums[i + 2 * half + 1]};
  }
}

SPEEDTRAP_DEVICE void check_keys(const AttentionArgs& a, int batch) {
  if (PAGED) check_key_length(a, batch);
  if (!PAGED && a.key_range.data) check_key_range(a, batch);
}

}  // namespace

extern "C" __constant__ DecodeTraits speedtrap_traits{WARPS, sizeof(Shared)};

extern "C" __global__ void __launch_bounds__(kThreads)
    speedtrap_attention_decode(const __grid_constant__ DecodeParams p) {
  extern __shared__ Shared memory[];
  Shared& shared = memory[0];
  const int blocks = p.cluster.value;
  const auto in_cluster = p.cluster.divide(blockIdx.x),
             in_job = p.parts.divide(in_cluster.quotient);
  const int rank = in_cluster.remainder, part = in_job.remainder, index = in_job.quotient;
  const Job job(p, index);
  if (blocks > 1) arrive_in_cluster();  // This block can be sent to.
  wait_for_earlier_kernels();
  attend(job, part * blocks + rank, shared, warp_index());
  if (threadIdx.x == 0) check_keys(p.call, job.batch);
  __syncthreads();

  const auto deliver = [&](int item, const Partial& result) {
    const int row = item / kFours, col = item % kFours * 4;
    if (col >= p.call.size) return;
    if (p.parts.value == 1) return job.write(row, col, result);
    float* const to = partial_row(p, index, part, row);
    *reinterpret_cast<float4*>(to + col) = result.values;
    if (col == 0) to[p.call.size] = result.log;
  };
  // Each block of the cluster finishes `share` of the items.
  const int items = job.rows * kFours, share = p.cluster.divide(items - 1).quotient + 1;
  if (blocks > 1) await_cluster();
  for (int item = threadIdx.x; item < items; item += kThreads) {
    const int row = item / kFours, col = item % kFours * 4;
    const Partial mine = merge(WARPS, [&](int warp) {
      const auto& result = shared.of_warp[warp].result;
      return Partial{*reinterpret_cast<const float4*>(&result.rows[row][col]), result.logs[row]};
    });
    if (blocks == 1) {
      deliver(item, mine);
    } else {
      const int owner = item / share, place = rank * share + item % share;
      asm volatile(
          "st.shared::cluster.v4.f32 [%0], {%1, %2, %3, %4}; st.shared::cluster.f32 [%5], %6;" ::
              "r"(address_in_block(&shared.received[place], owner)),
          "f"(mine.values.x), "f"(mine.values.y), "f"(mine.values.z), "f"(mine.values.w),
          "r"(address_in_block(&shared.received_logs[place], owner)), "f"(mine.log)
          : "memory");
    }
  }
  if (blocks == 1) return;
  sync_cluster();
  for (int i = threadIdx.x; i < min(share, items - rank * share); i += kThreads)
    deliver(rank * share + i, merge(blocks, [&](int from) {
              return Partial{shared.received[from * share + i],
                             shared.received_logs[from * share + i]};
            }));
}

// Merges what several clusters found for one job. The grid's y covers its items.
extern "C" __global__ void __launch_bounds__(kCombineThreads)
    speedtrap_attention_combine(const __grid_constant__ DecodeParams p) {
  const Job job(p, blockIdx.x);
  const int item = blockIdx.y * kCombineThreads + threadIdx.x, fours = p.call.size / 4;
  const int row = item / fours, col = item % fours * 4;
  wait_for_earlier_kernels();
  admit_next_kernel();
  if (row >= job.rows) return;
  job.write(row, col, merge(p.parts.value, [&](int part) {
              const float* const from = partial_row(p, blockIdx.x, part, row);
              return Partial{*reinterpret_cast<const float4*>(from + col), from[p.call.size]};
            }));
}

}  // namespace speedtrap::flash
