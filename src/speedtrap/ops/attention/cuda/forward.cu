// The forward pass of attention. One block stays on each multiprocessor and works through tiles of
// queries: a producer loads keys and values by TMA, and each consumer warpgroup has 64 queries.
//
// A consumer issues the scores of one block of keys together with the output product of the block
// before, and computes the softmax of the first while the second runs. That holds from one tile to
// the next too, so the tensor cores do not drain between tiles.
//
//   DTYPE, SIZE      the element type, and the head size rounded up to 64, 128 or 256
//   CAPPED           whether scores get a soft cap
//   CONSUMERS, KEYS  two or three consumer warpgroups, and the keys of a block
//   STAGES           blocks of keys, and of values, in shared memory
//   Q_IN_REGISTERS   spares shared memory the reads of q, where registers allow
//   PAGED            whether keys are found through a page table; 0 unless defined
//
// Blocks of keys count from a sequence's first key, and one that a query does not see changes none
// of its sums. So for one KEYS, a query's bits do not depend on the other queries of its tile.
#ifndef PAGED
#define PAGED 0
#endif

#include <type_traits>

#include "native/cuda/dependent_launch.cuh"
#include "ops/attention/cuda/bounds.cuh"
#include "ops/attention/cuda/epilogue.cuh"
#include "ops/attention/cuda/kernel_params.h"
#include "ops/attention/cuda/row_tile.cuh"
#include "ops/attention/cuda/scheduler.cuh"
#include "ops/attention/cuda/ping_pong.cuh"

namespace speedtrap::flash {
namespace {

using T = DTYPE;
using QueryTile = RowTile<T, 64, SIZE>;
using KeyTile = RowTile<T, KEYS, SIZE>;

constexpr int kWarps = 4 * CONSUMERS, kThreads = (CONSUMERS + 1) * kWarpgroup;
constexpr int kTileBytes = CONSUMERS * sizeof(QueryTile) + 2 * STAGES * sizeof(KeyTile);
constexpr bool kStaged = kTileBytes + kWarps * sizeof(Patch<T>) + 1024 <= kMostSharedBytes;

struct Shared {
  QueryTile q[CONSUMERS];
  KeyTile k[STAGES], v[STAGES];
  Staging<T, kWarps, kStaged> staging;
  Pipeline<1> q_pipeline[CONSUMERS];
  Pipeline<STAGES> k_pipeline, v_pipeline;
  JobRing jobs;
};
static_assert(sizeof(Shared) <= kMostSharedBytes);

// In a paged cache, `keys.batch` is the row of the table. Parts past the last key arrive as zeros.
SPEEDTRAP_DEVICE void load_block(KeyTile& to, const RowMap& map, const ForwardParams& p,
                                 RowRange keys, Barrier& arrived) {
  if constexpr (!PAGED) return to.load(map, keys, arrived);
  const AttentionArgs& a = p.call;
#pragma unroll 1
  for (int done = 0; done < KEYS; done += p.box_rows) {
    const int left = keys.count - done;
    const auto [place, row] = p.page_size.divide(keys.first + done);
    const int page = left > 0 ? clamp(read(a.page_table, keys.batch, place), 0, a.pages - 1) : 0;
    to.load(map, {page, keys.head, int(row), left}, arrived, done, p.box_rows);
  }
}

// Blocks of keys go from the last to the first.
SPEEDTRAP_DEVICE void produce(const ForwardParams& p, Shared& shared) {
  Cursor at{STAGES}, q_at{1};
  shared.jobs.produce<false, 64 * CONSUMERS, KEYS, PAGED>(
      p.call, p.order, [&](const Job& job, auto& queue) {
        const auto queries = [&](int i) {
          return RowRange{job.batch, job.head, job.row + 64 * i, job.rows - 64 * i};
        };
        const int head = unsigned(job.head) / (unsigned(p.call.heads) / unsigned(p.call.key_heads));
        if (!Q_IN_REGISTERS)  // Their place comes free only just before they are needed.
          for (int i = 0; i < CONSUMERS; ++i) QueryTile::prefetch(p.q, queries(i));
        for (int left = job.blocks; left--; at.advance()) {
          const int first = (job.first_block + left) * KEYS;
          const RowRange keys{job.batch, head, job.origin + first, job.band.cols - first};
          load_block(shared.k[at.stage], p.k, p, keys,
                     shared.k_pipeline.acquire(at, sizeof(KeyTile)));
          if (left == job.blocks - 1) {
            for (int i = 0; i < CONSUMERS; ++i)
              shared.q[i].load(p.q, queries(i),
                               shared.q_pipeline[i].acquire(q_at, sizeof(QueryTile)));
            q_at.advance();
          }
          if (left == 0) queue.request();
          load_block(shared.v[at.stage], p.v, p, keys,
                     shared.v_pipeline.acquire(at, sizeof(KeyTile)));
        }
      });
  admit_next_kernel();
}

class Consumer {
 public:
  SPEEDTRAP_DEVICE Consumer(const ForwardParams& p, Shared& shared, int warp)
      : call_(p.call), shared_(shared), warp_(warp), ping_pong_(warp / 4) {}

  SPEEDTRAP_DEVICE void run() {
    if (!start_job()) return;
    step<true, false>();
    for (;;) {
      has_output_ = false;
      while (block_ >= last_block_) step<false, true>();
      ++job_number_;
      if (!start_job()) break;
      step<true, true>();
    }
    ping_pong_.wait();
    issue_output();
    ping_pong_.pass();
    finish_output();
    write_output(softmax_);
  }

 private:
  SPEEDTRAP_DEVICE bool start_job() {
    const Job& job = shared_.jobs.wait(job_number_);
    const int blocks = uniform(job.blocks);
    if (!blocks) return false;
    last_block_ = uniform(job.first_block), block_ = last_block_ + blocks - 1;
    band_ = Band{uniform(job.band.low), uniform(job.band.high), uniform(job.band.cols)}.from_row(
        16 * warp_);
    shared_.q_pipeline[warp_ / 4].wait({1, 0, int(job_number_ % 2)});
    if constexpr (Q_IN_REGISTERS) {
      shared_.q[warp_ / 4].read(q_);
      q_.settle();
    }
    return true;
  }

  // The scores of a block, and if `Pending`, the output product of the one before it.
  template <bool FirstOfJob, bool Pending>
  SPEEDTRAP_DEVICE void step() {
    Accumulator<KEYS> scores;
    shared_.k_pipeline.wait(k_at_);
    ping_pong_.wait();
    wgmma_begin();
#if Q_IN_REGISTERS
    multiply_transposed(scores, q_, shared_.k[k_at_.stage]);
#else
    multiply_transposed(scores, shared_.q[warp_ / 4], shared_.k[k_at_.stage]);
#endif
    wgmma_commit();
    if constexpr (Pending) issue_output();
    ping_pong_.pass();
    wgmma_wait<Pending>();
    scores.settle();
    shared_.k_pipeline.release(k_at_.stage);
    k_at_.advance();
    if (Q_IN_REGISTERS ? FirstOfJob : block_ == last_block_)
      shared_.q_pipeline[warp_ / 4].release(0);

    scaling().cap(scores);
    band_.apply(scores, block_-- * KEYS);
    const OnlineSoftmax of_last_job = softmax_;
    OnlineSoftmax::Factors factors;
    const bool moved = softmax_.add<FirstOfJob>(scores, scaling().factor(), factors);
    scores.settle();
    if constexpr (Pending) {
      // This returns at once. But it is a loop, and ptxas does not move the wait for the product
      // ahead of a loop, as it would ahead of the exponentials. Three consumers have enough to
      // overlap among themselves, and are faster without it.
      if constexpr (CONSUMERS == 2) shared_.v_pipeline.wait(v_at_);
      finish_output();
      if constexpr (FirstOfJob)
        write_output(of_last_job);
      else if (moved)
        scale_rows(output_, factors);
    }
    weights_.round_from(scores);
    weights_.settle();
  }

  SPEEDTRAP_DEVICE void issue_output() {
    shared_.v_pipeline.wait(v_at_);
    wgmma_begin();
    multiply(output_, weights_, shared_.v[v_at_.stage], has_output_);
    wgmma_commit();
    has_output_ = true;
  }

  SPEEDTRAP_DEVICE void finish_output() {
    wgmma_wait<0>();
    output_.settle();
    shared_.v_pipeline.release(v_at_.stage);
    v_at_.advance();
  }

  // Of the job before the current one.
  SPEEDTRAP_DEVICE void write_output(const OnlineSoftmax& softmax) {
    const Job& job = shared_.jobs[job_number_ - 1];
    const int row = job.row + 16 * warp_, rows = job.rows - 16 * warp_;
    OnlineSoftmax::Factors factors;
    float logs[2];
    softmax.finish(scaling().factor(), factors, logs);
    T* const first = row_of<T>(call_.out, job.batch, job.head, row);
    shared_.staging.write({first, call_.out.row_stride, rows, call_.size}, output_, factors, warp_);
    if (const int half = lane_index() % 4, mine = output_.row(2 * half);
        call_.lse && half < 2 && mine < rows)
      call_.lse[(int64_t{job.batch} * call_.heads + job.head) * call_.queries + row + mine] =
          (half ? logs[1] : logs[0]) * (1 / kLog2E);
    shared_.jobs.release(job_number_ - 1);
  }

  SPEEDTRAP_DEVICE Scaling<CAPPED> scaling() const { return {call_}; }

  const AttentionArgs& call_;
  Shared& shared_;
  const int warp_;
  const PingPong<CONSUMERS> ping_pong_;
  Cursor k_at_{STAGES}, v_at_{STAGES};
  unsigned job_number_ = 0;
  int block_, last_block_;
  Band band_;
  std::conditional_t<CONSUMERS == 3, int, bool> has_output_;  // Whichever does not spill.
  OnlineSoftmax softmax_;
  Fragment<T, SIZE> q_;
  Fragment<T, KEYS> weights_;
  Accumulator<SIZE> output_;
};

}  // namespace

extern "C" __constant__ Traits speedtrap_traits{64 * CONSUMERS, KEYS, kThreads, sizeof(Shared)};

extern "C" __global__ void __launch_bounds__(kThreads, 1)
    speedtrap_attention_forward(const __grid_constant__ ForwardParams p) {
  extern __shared__ Shared memory[];
  Shared& shared = memory[0];
  const int warp = warp_index();
  if (warp == 0 && elect_one()) prefetch_map(p.q.map), prefetch_map(p.k.map), prefetch_map(p.v.map);
  if (warp == kWarps && elect_one()) {
    shared.jobs.init(kWarps);
    for (auto& pipeline : shared.q_pipeline) pipeline.init(4);
    shared.k_pipeline.init(kWarps), shared.v_pipeline.init(kWarps);
  }
  __syncthreads();
  wait_for_earlier_kernels();
  if (warp >= kWarps) {
    shrink_registers<CONSUMERS == 2 ? 24 : 32>();
    if (warp == kWarps && elect_one()) produce(p, shared);
  } else {
    grow_registers<CONSUMERS == 2 ? 240 : 160>();
    Consumer(p, shared, warp).run();
  }
}

extern "C" __global__ void __launch_bounds__(kHelperThreads)
    speedtrap_attention_bounds(const __grid_constant__ AttentionArgs a) {
  wait_for_earlier_kernels();
  admit_next_kernel();
  if constexpr (PAGED) return check_pages(a);
  check_bounds(a);
  if (a.sequences)
    zero_outside(a.out, 0, a.heads, a.queries, a.size,
                 all_sequences(a.q_offsets, a.sequences, a.queries));
}

}  // namespace speedtrap::flash
