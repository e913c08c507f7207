// The grouped GEMM's producer, which draws the jobs and keeps the ring of stages full. It is one
// thread, or in a build that gathers, a warpgroup.
#pragma once

#include "native/cuda/async_copy.cuh"
#include "native/cuda/job_queue.cuh"
#include "ops/grouped_matmul/cuda/config.cuh"

namespace speedtrap::cuda {
namespace {

// A thread copies the same 16 bytes of K from every 16th row of a tile.
class RowGatherer {
 public:
  SPEEDTRAP_DEVICE void start(const Params& p, const GroupedJob& job) {
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
      const int row = job.row + first_row() + 16 * i;
      const unsigned source = row < job.row_end ? p.gather.rows[row] : 0;
      if (source >= p.gather.count) __trap();
      offsets_[i] = row < job.row_end ? int(source * p.gather.stride + chunk()) : -1;
    }
  }

  SPEEDTRAP_DEVICE void copy(const Params& p, int k, TileA& tile) const {
    const bool exists = k + 8 * chunk() < p.k;
    const uint4* const from = reinterpret_cast<const uint4*>(p.gather.data) + (exists ? k / 8 : -chunk());
#pragma unroll
    for (int i = 0; i < kRows; ++i)
      if (offsets_[i] >= 0)
        copy_async(&tile.lines[first_row() + 16 * i][(chunk() ^ first_row() % 8) * 8], from + offsets_[i],
                   exists);
  }

 private:
  static constexpr int kRows = kTileM / 16;
  static SPEEDTRAP_DEVICE int first_row() { return threadIdx.x % kWarpgroup / 8; }
  static SPEEDTRAP_DEVICE int chunk() { return threadIdx.x % 8; }

  int offsets_[kRows];  // In 16 bytes; negative past the end of the group.
};

SPEEDTRAP_DEVICE void load_by_tma(const Params& p, const GroupedJob& job, int k, Stage& stage,
                                  Barrier& full) {
  const int boxes = kGathers ? 0 : ceil_div(min(job.row_end - job.row, kTileM), kRowsOfBox);
  full.arrive_expecting(sizeof(TileB) + boxes * kRowsOfBox * kLineBytes);
  const int to_second_half = !kAlongK && p.gate ? p.out.cols - kTileN / 2 : 0;
  for (int half = 0; half < kHalves; ++half)
    stage.b.load(p.b, first_col(p, job) + half * to_second_half, k, full, kAlongK ? 0 : job.group, half);
#pragma unroll 1
  for (int box = 0; box < boxes; ++box) stage.a.load(p.a, job.row, k, full, 0, box);
}

// Hands the number of the next job from the thread that drew it to all the block's producers.
template <class Queue>
SPEEDTRAP_DEVICE int share_ticket(Shared& shared, Cursor& at, bool draws, Queue& queue) {
  if constexpr (!kGathers) return queue.take();
  Barrier& arrived = shared.ticket_arrived[at.stage];
  int& ticket = shared.tickets[at.stage];
  if (draws) ticket = queue.take(), arrived.arrive();
  arrived.wait(at.parity);
  at.advance();
  return ticket;
}

// `leads` is true in the one thread of each block that uses TMA.
SPEEDTRAP_DEVICE void produce(const Params& p, Shared& shared, bool leads) {
  struct Order {
    unsigned jobs;
    void* counter;
  };
  const bool draws = !kForFewRows && leads;
  const int jobs = shared.schedule.count(p);
  const Order order{draws ? unsigned(jobs) : 0, p.counter};
  JobQueue<Order> queue(order);
  RowGatherer gatherer;
  Cursor at{kStages}, ticket{kTickets};

  for (int index = blockIdx.x;;) {
    const GroupedJob job = index < jobs ? shared.schedule.job(p, index) : GroupedJob{-1};
    if (kGathers && job.k_begin < job.k_end) gatherer.start(p, job);
    int k = job.k_begin;
#pragma unroll 1
    do {  // A job with nothing to sum still takes a stage, to be announced by.
      if (draws && index < jobs && k + TileA::kDepth >= job.k_end) queue.request();
      Barrier& full = shared.pipeline.await_free(at);
      if (leads) {
        if (k == job.k_begin) shared.jobs[at.stage] = job;
        k < job.k_end ? load_by_tma(p, job, k, shared.stages[at.stage], full) : full.arrive();
      }
      if constexpr (kGathers) {
        if (k < job.k_end) gatherer.copy(p, k, shared.stages[at.stage].a);
        arrive_after_copies(full);
      }
      k += TileA::kDepth, at.advance();
    } while (k < job.k_end);
    if (index >= jobs) break;
    index = kForFewRows ? index + gridDim.x : share_ticket(shared, ticket, draws, queue);
  }
  if (kGathers) commit_copies(), wait_copies<0>();
}

}  // namespace
}  // namespace speedtrap::cuda
