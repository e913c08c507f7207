// Hands jobs to persistent blocks. A block keeps a tile of rows, queries or keys, in shared memory,
// and streams blocks of the other kind past it.
#pragma once

#include "native/cuda/job_queue.cuh"
#include "native/cuda/pipeline.cuh"
#include "ops/attention/cuda/job_order.h"
#include "ops/attention/cuda/mask.cuh"
#include "ops/attention/sequence.h"

namespace speedtrap::flash {

struct alignas(16) Job {
  int first_block, blocks;  // Of the streamed rows. `blocks` is 0 once no job is left.
  int batch, head;
  int row, rows;  // The tile's first row in its tensor, and how many of its rows exist.
  int origin;     // The first streamed row of the sequence, in its tensor.
  int sequence;   // If packed; else 0.
  Band band;      // From the tile's rows to the streamed ones, which count from `origin`.
  int row_in_sequence;
};

// Each packed sequence starts a block of its own, and the host does not know their lengths. So
// sequence s is given the block numbers from begin / Rows + s on, of which the last may stay
// unused. This finds the sequence that has a number.
template <int Rows>
SPEEDTRAP_DEVICE int sequence_with_block(const Integers& offsets, int sequences, int block) {
  int low = 0, high = sequences;
  while (high - low > 1) {
    const int middle = (low + high) / 2;
    (int(read(offsets, middle)) / Rows + middle <= block ? low : high) = middle;
  }
  return low;
}

// False for a tile that lies past the end of its sequence.
template <bool KeepsKeys, int TileRows, int BlockRows, bool Paged>
SPEEDTRAP_DEVICE bool find_job(Job& job, const AttentionArgs& a, const JobOrder& order,
                               unsigned index) {
  const unsigned section = (index + order.missing * order.tiles) / (order.section * order.tiles);
  const unsigned first_head = section ? section * order.section - order.missing : 0;
  const unsigned width = section ? order.section : order.section - order.missing;
  index -= first_head * order.tiles;
  const unsigned head = first_head + index % width;
  // Under a causal mask the first keys and the last queries have the most work.
  int tile = KeepsKeys ? index / width : order.tiles - 1 - index / width;
  job.batch = head / order.heads, job.head = head % order.heads, job.sequence = 0;
  if (a.sequences)
    job.sequence =
        sequence_with_block<TileRows>(KeepsKeys ? a.k_offsets : a.q_offsets, a.sequences, tile);

  const Span queries = queries_of(a, job.sequence);
  const Span keys = Paged ? span_of(0, read(a.key_lengths, job.batch), a.keys)
                          : keys_of(a, job.sequence + job.batch);
  const Span kept = KeepsKeys ? keys : queries, streamed = KeepsKeys ? queries : keys;
  if (a.sequences) tile -= kept.begin / TileRows + job.sequence;
  job.row_in_sequence = tile * TileRows;
  if (tile < 0 || job.row_in_sequence >= kept.length) return false;
  job.row = kept.begin + job.row_in_sequence;
  job.rows = min(kept.length - job.row_in_sequence, TileRows);
  job.origin = streamed.begin;

  const int diagonal = job.row_in_sequence + streamed.length - kept.length;
  job.band = {diagonal - (KeepsKeys ? a.after : a.before),
              diagonal + (KeepsKeys ? a.before : a.after) + 1, streamed.length};
  // A tile that sees nothing still gets one block, all of it hidden, and so writes its zeros.
  job.first_block = clamp(job.band.low, 0, streamed.length) / BlockRows;
  const int end = clamp(job.band.high + job.rows - 1, 0, streamed.length);
  job.blocks = max(ceil_div(end, BlockRows) - job.first_block, 1);
  return true;
}

// Jobs on their way from a block's producer to its consumers.
class JobRing {
 public:
  static constexpr int kStages = 4;

  SPEEDTRAP_DEVICE void init(int consumer_warps) {
    for (int i = 0; i < kStages; ++i) full_[i].init(1), empty_[i].init(consumer_warps);
  }

  // Producer: calls load(job, queue) for each of this block's jobs, once the consumers have been
  // told of it. `load` must call queue.request() once.
  template <bool KeepsKeys, int TileRows, int BlockRows, bool Paged = false, class Load>
  SPEEDTRAP_DEVICE void produce(const AttentionArgs& a, const JobOrder& order, Load&& load) {
    JobQueue<JobOrder> queue(order);
    Cursor at{kStages};
    for (unsigned index = blockIdx.x;; index = queue.take()) {
      empty_[at.stage].wait(at.parity ^ 1);
      Job& job = jobs_[at.stage];
      if (index >= order.jobs) {
        job.blocks = 0;
        return full_[at.stage].arrive();
      }
      if (find_job<KeepsKeys, TileRows, BlockRows, Paged>(job, a, order, index)) {
        full_[at.stage].arrive();
        at.advance();
        load(job, queue);
      } else {
        queue.request();
      }
    }
  }

  // Consumers, by whole warps. `number` counts the block's jobs.
  SPEEDTRAP_DEVICE const Job& wait(unsigned number) const {
    full_[number % kStages].wait(number / kStages % 2);
    return (*this)[number];
  }
  SPEEDTRAP_DEVICE const Job& operator[](unsigned number) const { return jobs_[number % kStages]; }
  SPEEDTRAP_DEVICE void release(unsigned number) {
    __syncwarp();
    if (lane_index() == 0) empty_[number % kStages].arrive();
  }

 private:
  Job jobs_[kStages];
  Barrier full_[kStages], empty_[kStages];
};

}  // namespace speedtrap::flash
