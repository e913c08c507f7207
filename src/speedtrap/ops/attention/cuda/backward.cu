// The backward pass of attention, which computes the weights again from each row's log-sum-exp.
//
// A block keeps a tile of keys, streams queries past it and sums dk and dv in registers; or it
// keeps queries, streams keys and sums dq. Both give the same bits on every call. A build with all
// three gradients spares two products of seven, but adds dq up in memory, in whatever order blocks
// come. backward_config.cuh has the macros.
#include "native/cuda/dependent_launch.cuh"
#include "ops/attention/cuda/backward_consumer.cuh"
#include "ops/attention/cuda/bounds.cuh"

namespace speedtrap::flash {
namespace {

// Unlike bulk_load, for bytes that other blocks read too.
SPEEDTRAP_DEVICE void load_statistics(float* to, const float* from, Barrier& arrived) {
  asm volatile(
      "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::
          "r"(shared_address(to)),
      "l"(from), "n"(BLOCK * sizeof(float)), "r"(arrived.address())
      : "memory");
}

SPEEDTRAP_DEVICE void produce(const BackwardParams& p, Shared& shared) {
  const BackwardArgs& args = p.args;
  const RowMap* const kept_maps[] = {kKeepsKeys ? &p.k : &p.q, kKeepsKeys ? &p.v : &p.grad};
  const RowMap* const streamed_maps[] = {kKeepsKeys ? &p.q : &p.k, kKeepsKeys ? &p.grad : &p.v};
  Cursor at{STAGES}, kept_at{1};
  shared.jobs.produce<kKeepsKeys, 64 * kConsumers,
                      BLOCK>(args.call, p.order, [&](const Job& job, auto& queue) {
    const auto for_kept_tiles = [&](auto visit) {
      const int head = kKeepsKeys ? unsigned(job.head) / unsigned(args.head_splits) : job.head;
#pragma unroll
      for (int i = 0; i < kConsumers; ++i)
#pragma unroll
        for (int which = 0; which <= kNeedsDs; ++which)
          visit(which, i, RowRange{job.batch, head, job.row + 64 * i, job.rows - 64 * i});
    };
    for_kept_tiles(
        [&](int which, int, RowRange rows) { KeptTile::prefetch(*kept_maps[which], rows); });
    const int heads = heads_of_a_job(args);
    int head = kKeepsKeys ? job.head * heads
                          : unsigned(job.head) /
                                (unsigned(args.call.heads) / unsigned(args.call.key_heads));
    for (int heads_left = heads; heads_left--; ++head)
      for (int i = 0; i < job.blocks; ++i, at.advance()) {
        const int block = job.first_block + i;
        const RowRange rows{job.batch, head, job.origin + block * BLOCK,
                            job.band.cols - block * BLOCK};
        constexpr int statistics_bytes = kKeepsKeys * sizeof(shared.statistics[0]);
        Barrier& arrived =
            shared.streamed_pipeline[0].acquire(at, sizeof(StreamedTile) + statistics_bytes);
        shared.streamed[0][at.stage].load(*streamed_maps[0], rows, arrived);
        if constexpr (kKeepsKeys) {
          const int64_t first =
              (first_block_of(args, job.batch, head, job.sequence, job.origin) + block) * BLOCK;
          load_statistics(shared.statistics[at.stage][0], args.statistics + first, arrived);
          load_statistics(shared.statistics[at.stage][1], dots_of(args) + first, arrived);
        }
        shared.streamed[1][at.stage].load(
            *streamed_maps[1], rows, shared.streamed_pipeline[1].acquire(at, sizeof(StreamedTile)));
        if (i == 0 && heads_left == heads - 1) {
          Barrier* full;
          for_kept_tiles([&](int which, int consumer, RowRange rows) {
            if (which == 0 && consumer < kKeptPipelines)
              full = &shared.kept_pipeline[consumer].acquire(kept_at,
                                                             sizeof(shared.kept) / kKeptPipelines);
            shared.kept[which][consumer].load(*kept_maps[which], rows, *full);
          });
          kept_at.advance();
        }
      }
    queue.request();
  });
  admit_next_kernel();
}

// The queries of the workspace's block number blockIdx.x. There may be none.
[[maybe_unused]] SPEEDTRAP_DEVICE RowRange queries_of_block(const BackwardArgs& args) {
  const AttentionArgs& a = args.call;
  const int head = blockIdx.x / args.blocks, block = blockIdx.x % args.blocks;
  const int sequence =
      a.sequences ? sequence_with_block<BLOCK>(a.q_offsets, a.sequences, block) : 0;
  const Span queries = queries_of(a, sequence);
  const int first = (block - queries.begin / BLOCK - sequence) * BLOCK;
  return {head / a.heads, head % a.heads, queries.begin + first,
          first < 0 ? 0 : min(queries.length - first, BLOCK)};
}

}  // namespace

extern "C" __constant__ Traits speedtrap_traits{64 * kConsumers, BLOCK,      kThreads,
                                                sizeof(Shared),  kKeepsKeys, kAddsToDq};

extern "C" __global__ void __launch_bounds__(kThreads, 1)
    speedtrap_attention_backward(const __grid_constant__ BackwardParams p) {
  extern __shared__ Shared memory[];
  Shared& shared = memory[0];
  const int warp = warp_index();
  if (warp == 0 && elect_one())
    prefetch_map(p.q.map), prefetch_map(p.k.map), prefetch_map(p.v.map), prefetch_map(p.grad.map);
  if (warp == kWarps && elect_one()) {
    shared.jobs.init(kWarps);
    for (auto& barrier : shared.ds_written) barrier.init(kWarps);
    for (auto& pipeline : shared.kept_pipeline) pipeline.init(kWarps / kKeptPipelines);
    for (auto& pipeline : shared.streamed_pipeline) pipeline.init(kWarps);
  }
  __syncthreads();
  wait_for_earlier_kernels();
  if (warp >= kWarps) {
    shrink_registers<24>();
    if (warp == kWarps && elect_one()) produce(p, shared);
  } else {
    grow_registers<240>();
    Consumer(p, shared, warp).run();
  }
}

#if DK || DV
// Fills the statistics of one block of queries, and clears its sums of dq. A query that does not
// exist or sees no key gets an infinite log, and so weights of 0.
extern "C" __global__ void __launch_bounds__(kHelperThreads)
    speedtrap_attention_statistics(const __grid_constant__ BackwardArgs args) {
  constexpr int lanes = SIZE / 8, rows_at_once = kHelperThreads / lanes,
                passes = ceil_div(BLOCK, rows_at_once);
  wait_for_earlier_kernels();
  admit_next_kernel();
  const AttentionArgs& a = args.call;
  const RowRange queries = queries_of_block(args);
  const int col = threadIdx.x % lanes * 8;
  const auto row_in = [&](int pass) { return pass * rows_at_once + int(threadIdx.x) / lanes; };
  const auto exists = [&](int pass) { return row_in(pass) < queries.count && col < a.size; };
  uint4 outs[passes], grads[passes];
  float logs[passes];
  // With no branch, so that all loads are under way at once. What does not exist reads row 0.
#pragma unroll
  for (int i = 0; i < passes; ++i) {
    const int row = exists(i) ? queries.first + row_in(i) : 0;
    const auto eight_of = [&](const Heads& x) {
      return *reinterpret_cast<const uint4*>(row_of<T>(x, queries.batch, queries.head, row) +
                                             (exists(i) ? col : 0));
    };
    outs[i] = eight_of(a.out), grads[i] = eight_of(args.grad);
    logs[i] = a.lse[int64_t{blockIdx.x / args.blocks} * a.queries + row];
  }
  if constexpr (kAddsToDq)
    for (int i = threadIdx.x; i < BLOCK * SIZE / 4; i += kHelperThreads)
      reinterpret_cast<float4*>(args.dq_sums + int64_t{blockIdx.x} * BLOCK * SIZE)[i] = {};
#pragma unroll
  for (int i = 0; i < passes; ++i) {
    const int row = row_in(i);
    T out[8], grad[8];
    memcpy(out, &outs[i], sizeof(out)), memcpy(grad, &grads[i], sizeof(grad));
    float dot = 0;
#pragma unroll
    for (int j = 0; j < 8; ++j) dot += float(out[j]) * float(grad[j]);
    if (!exists(i)) dot = 0;
#pragma unroll
    for (int distance = lanes / 2; distance; distance /= 2)
      dot += __shfl_xor_sync(~0u, dot, distance);
    if (col || row >= BLOCK) continue;
    const int64_t at = int64_t{blockIdx.x} * BLOCK + statistic_place(row);
    args.statistics[at] = !exists(i) || logs[i] == -INFINITY ? INFINITY : logs[i] * kLog2E;
    dots_of(args)[at] = dot;
  }
}

extern "C" __global__ void __launch_bounds__(kHelperThreads)
    speedtrap_attention_bounds(const __grid_constant__ BackwardArgs args) {
  wait_for_earlier_kernels();
  admit_next_kernel();
  const AttentionArgs& a = args.call;
  check_bounds(a);
  if (a.sequences)
    zero_outside(args.dq, 0, a.heads, a.queries, a.size,
                 all_sequences(a.q_offsets, a.sequences, a.queries));
  for (int batch = 0; batch < a.batch; ++batch) {
    const Span keys =
        a.sequences ? all_sequences(a.k_offsets, a.sequences, a.keys) : keys_of(a, batch);
    zero_outside(args.dk, batch, a.key_heads * args.head_splits, a.keys, a.size, keys);
    zero_outside(args.dv, batch, a.key_heads * args.head_splits, a.keys, a.size, keys);
  }
}
#endif

#if DQ && (DK || DV)
extern "C" __global__ void __launch_bounds__(kHelperThreads)
    speedtrap_attention_round_dq(const __grid_constant__ BackwardArgs args) {
  wait_for_earlier_kernels();
  admit_next_kernel();
  if (const RowRange queries = queries_of_block(args); queries.count > 0)
    round_dq(args, queries, args.dq_sums + int64_t{blockIdx.x} * BLOCK * SIZE);
}
#endif

}  // namespace speedtrap::flash
