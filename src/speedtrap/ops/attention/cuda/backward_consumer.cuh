// The consumers of backward.cu. Scores have a row for each kept row, so they are transposed in a
// build that keeps keys. Either way, weights and their gradients stay in registers as the first
// operand of the next product.
#pragma once

#include "ops/attention/cuda/backward_dq.cuh"

namespace speedtrap::flash {
namespace {

class Consumer {
 public:
  SPEEDTRAP_DEVICE Consumer(const BackwardParams& p, Shared& shared, int warp)
      : args_(p.args), shared_(shared), warp_(warp), ping_pong_(warp / 4)
#if DQ && (DK || DV)
        , dq_(shared, warp)
#endif
  {}

  SPEEDTRAP_DEVICE void run() {
    for (unsigned number = 0;; ++number) {
      const Job& job = shared_.jobs.wait(number);
      const int blocks = uniform(job.blocks), first_block = uniform(job.first_block);
      if (!blocks) break;
      start(job, number);
      for (int heads = heads_of_a_job(args_), head = 0; head < heads; ++head) {
        if constexpr (kAddsToDq)
          first_sums_ = uniform(
              first_block_of(args_, job.batch, job.head * heads + head, job.sequence, job.origin));
        for (int i = 0; i < blocks; ++i)
          step(first_block + i, head == heads - 1 && i == blocks - 1);
      }
      finish(job);
      shared_.jobs.release(number);
    }
    if (kAddsToDq && lane_index() == 0) asm volatile("cp.async.bulk.wait_group 0;" ::: "memory");
  }

 private:
  using Scores = Accumulator<BLOCK>;

  SPEEDTRAP_DEVICE Pipeline<1>& kept_pipeline() {
    return shared_.kept_pipeline[kAddsToDq ? 0 : warp_ / 4];
  }

  SPEEDTRAP_DEVICE void start(const Job& job, unsigned number) {
    band_ = Band{uniform(job.band.low), uniform(job.band.high), uniform(job.band.cols)}.from_row(
        16 * warp_);
    rows_ = uniform(job.rows) - 16 * warp_, has_sums_ = false;
    if constexpr (!kKeepsKeys) {
      const int64_t block =
          first_block_of(args_, job.batch, job.head, job.sequence, job.row - job.row_in_sequence);
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        const int row = Scores::row(2 * half);
        const int64_t at =
            block * args_.block_rows + job.row_in_sequence + 16 * warp_ + statistic_place(row);
        of_rows_[0][half] = row < rows_ ? args_.statistics[at] : 0;
        of_rows_[1][half] = row < rows_ ? dots_of(args_)[at] : 0;
      }
    }
    kept_pipeline().wait({1, 0, int(number % 2)});
  }

  template <int Which>
  SPEEDTRAP_DEVICE void issue_scores(Scores& scores) {
    multiply_transposed(scores, shared_.kept[Which][warp_ / 4], shared_.streamed[Which][at_.stage]);
    wgmma_commit();
  }

  // Calls visit(i, statistic) for each of this thread's scores.
  template <int Which, class Visit>
  SPEEDTRAP_DEVICE void with_statistics(Visit visit) {
#pragma unroll
    for (int i = 0; i < BLOCK / 2; i += 8) {
      float4 four{};
      if constexpr (kKeepsKeys)
        four = *reinterpret_cast<const float4*>(
            &shared_.statistics[at_.stage][Which][2 * i + lane_index() % 4 * 4]);
      const float of_cols[] = {four.x, four.y, four.z, four.w};
#pragma unroll
      for (int j = 0; j < 8; ++j)
        visit(i + j, kKeepsKeys ? of_cols[j / 4 * 2 + j % 2] : of_rows_[Which][j / 2 % 2]);
    }
  }

  SPEEDTRAP_DEVICE void step(int block, bool is_last) {
    Scores scores, gradients;  // The second starts as that of the weights.
    Fragment<T, BLOCK> weights, ds;
    shared_.streamed_pipeline[0].wait(at_);
    if constexpr (kNeedsDs) shared_.streamed_pipeline[1].wait(at_);
    ping_pong_.wait();
    wgmma_begin();
    issue_scores<0>(scores);
    if constexpr (kNeedsDs) issue_scores<1>(gradients);
    if constexpr (!kAddsToDq) ping_pong_.pass();
    wgmma_wait<kNeedsDs>();
    scores.settle();

    const Scaling<CAPPED> scaling{args_.call};
    scaling.cap(scores);
    band_.apply(scores, block * BLOCK);
    // Keys that do not exist are zeros, but an infinite weight of theirs would still spoil dq.
    if (kAddsToDq && rows_ < 16)
      hide_from(scores, [&](int row) { return scores.row(2 * row) < rows_ ? BLOCK : 0; });
    const float factor = scaling.factor();
    float last;
    with_statistics<0>([&](int i, float log) {
      const float score = scores.sums[i], weight = fast_exp2(fmaf(score, factor, -log));
      if (CAPPED && i % 2) weights.pairs[i / 2] = pack_pair<T>(last, weight);
      last = weight;
      scores.sums[i] =
          CAPPED ? weight * fmaxf(1 - score * score, 0) : weight;  // The slope of tanh.
    });
    scores.settle();
    // Where it was waited for already, this keeps ptxas from moving the next wait ahead of the
    // exponentials, as in forward.cu.
    shared_.streamed_pipeline[1].wait(at_);
    if constexpr (kNeedsDs) {
      wgmma_wait<0>();
      gradients.settle();
      if constexpr (!DV) shared_.streamed_pipeline[1].release(at_.stage);
      with_statistics<1>([&](int i, float dot) {
        gradients.sums[i] = scores.sums[i] * (gradients.sums[i] - dot);
      });
      ds.round_from(gradients), ds.settle();
    } else {
      __syncwarp();
      shared_.streamed_pipeline[0].release(at_.stage);
    }
    if constexpr (DV) {
      if constexpr (!CAPPED) weights.round_from(scores);
      weights.settle();
    }
    if constexpr (kAddsToDq)
      ping_pong_.pass();
    else if (is_last)
      kept_pipeline().release(0);

    wgmma_begin();
    if constexpr (DV) multiply(dv_, weights, shared_.streamed[1][at_.stage], has_sums_);
    if constexpr (kNeedsDs) multiply(dq_or_dk_, ds, shared_.streamed[0][at_.stage], has_sums_);
    wgmma_commit();
#if DQ && (DK || DV)
    if (has_sums_) dq_.wait_for_previous();
    dq_.write(ds);
    if (has_sums_) {
      Accumulator<kDqRows> dq;
      wgmma_begin();
      dq_.issue(dq);
      wgmma_commit();
      wgmma_wait<1>();
      release_streamed();
      wgmma_wait<0>();
      dq_.add(dq, pending_sums());
    } else {
      wgmma_wait<0>();
      release_streamed();
    }
    pending_block_ = first_sums_ + block;
#else
    wgmma_wait<0>();
    release_streamed();
#endif
    if constexpr (DV) dv_.settle();
    if constexpr (kNeedsDs) dq_or_dk_.settle();
    at_.advance(), has_sums_ = true;
  }

  SPEEDTRAP_DEVICE void release_streamed() {
    if constexpr (kNeedsDs) shared_.streamed_pipeline[0].release(at_.stage);
    if constexpr (DV) shared_.streamed_pipeline[1].release(at_.stage);
  }

  SPEEDTRAP_DEVICE float* pending_sums() const {
    return args_.dq_sums + int64_t{pending_block_} * (BLOCK * SIZE);
  }

  SPEEDTRAP_DEVICE void finish(const Job& job) {
#if DQ && (DK || DV)
    Accumulator<kDqRows> dq;
    dq_.wait_for_previous();
    wgmma_begin();
    dq_.issue(dq);
    wgmma_commit();
    wgmma_wait<0>();
    kept_pipeline().release(0);
    dq_.add(dq, pending_sums());
#endif
    const auto write = [&](const Heads& to, const Accumulator<SIZE>& sums, float factor) {
      T* const first = row_of<T>(to, job.batch, job.head, job.row + 16 * warp_);
      shared_.write({first, to.row_stride, rows_, args_.call.size}, sums, {{factor, factor}},
                    warp_);
    };
    if constexpr (DV) write(args_.dv, dv_, 1);
    if constexpr (kNeedsDs) write(kKeepsKeys ? args_.dk : args_.dq, dq_or_dk_, args_.call.scale);
  }

  const BackwardArgs& args_;
  Shared& shared_;
  const int warp_;
  const PingPong<kConsumers, kPingPong> ping_pong_;
#if DQ && (DK || DV)
  DqAdder dq_;
#endif
  Cursor at_{STAGES};
  Band band_;
  int rows_;  // Of the tile, from this warp's first on.
  int first_sums_, pending_block_;
  bool has_sums_;
  float of_rows_[2][2];
  Accumulator<SIZE> dq_or_dk_, dv_;
};

}  // namespace
}  // namespace speedtrap::flash
