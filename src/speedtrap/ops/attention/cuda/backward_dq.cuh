// dq in a build that keeps keys: each block adds its keys' share to fp32 sums in global memory.
//
// The share is a sum over the keys of both consumers, so they exchange their gradients of the
// scores through shared memory. Each multiplies those of the step before, not of this one, which
// leaves the two free to run half a step apart.
#pragma once

#include "ops/attention/cuda/backward_config.cuh"

namespace speedtrap::flash {
namespace {

#if DQ && (DK || DV)
class DqAdder {
 public:
  SPEEDTRAP_DEVICE DqAdder(Shared& shared, int warp) : shared_(shared), warp_(warp) {}

  // Once the other consumer has written its previous step, it no longer reads the oldest buffer.
  SPEEDTRAP_DEVICE void wait_for_previous() const {
    shared_.ds_written[read_.stage].wait(read_.parity);
  }

  SPEEDTRAP_DEVICE void write(const Fragment<T, BLOCK>& ds) {
    const int row = lane_index() / 16 * 8 + lane_index() % 8, col = 16 * warp_ + (lane_index() & 8);
    T* const to = shared_.ds[written_.stage].at(row, col);
#pragma unroll
    for (int i = 0; i < BLOCK / 16; ++i)
      store_matrices_transposed(to + i * 16 * kPanelCols, ds.pairs + 4 * i);
    fence_async_proxy();
    __syncwarp();
    if (lane_index() == 0) shared_.ds_written[written_.stage].arrive();
    written_.advance();
  }

  SPEEDTRAP_DEVICE void issue(Accumulator<kDqRows>& dq) {
    const int half = warp_ / 4, panel = SIZE == 64 ? 0 : half,
              row = SIZE == 64 ? half * kDqRows : 0;
#pragma unroll
    for (int i = 0; i < 8; ++i)
      dq.multiply(shared_.kept[0][i / 4].rows(i % 4, panel), shared_.ds[read_.stage].cols(i, row),
                  i > 0);
    read_.advance();
  }

  // The sums stay in the order of the accumulators; speedtrap_attention_round_dq sorts them out.
  SPEEDTRAP_DEVICE void add(Accumulator<kDqRows>& dq, float* block) {
    dq.settle();
    float4* const to = reinterpret_cast<float4*>(block) + warp_ * kDqRows * 4;
    if (lane_index() == 0) tma_wait_stores<0>();
    __syncwarp();
#pragma unroll
    for (int i = 0; i < kDqRows / 8; ++i)
      shared_.sums[warp_][i][lane_index()] = {dq.sums[4 * i], dq.sums[4 * i + 1],
                                              dq.sums[4 * i + 2], dq.sums[4 * i + 3]};
    fence_async_proxy();
    __syncwarp();
    if (lane_index() == 0) {
      asm volatile(
          "cp.reduce.async.bulk.global.shared::cta.bulk_group.add.f32 [%0], [%1], %2;" ::"l"(to),
          "r"(shared_address(shared_.sums[warp_])), "n"(sizeof(shared_.sums[0]))
          : "memory");
      tma_commit_stores();
    }
  }

 private:
  Shared& shared_;
  const int warp_;
  Cursor written_{kDsBuffers}, read_{kDsBuffers};
};

// One block of the sums, scaled and rounded, into dq.
SPEEDTRAP_DEVICE void round_dq(const BackwardArgs& args, const RowRange& to, const float* sums) {
  __shared__ alignas(16) T rounded[BLOCK][SIZE + 8];
  const int warp = threadIdx.x / 32, half = warp / 4;
  const int first_row = SIZE == 64 ? half * kDqRows : 0,
            first_col = SIZE == 64 ? warp % 4 * 16 : warp * 16;
  const float4* const from =
      reinterpret_cast<const float4*>(sums) + warp * kDqRows * 4 + lane_index();
  float4 fours[kDqRows / 8];
#pragma unroll
  for (int i = 0; i < kDqRows / 8; ++i) fours[i] = __ldcs(from + 32 * i);
#pragma unroll
  for (int i = 0; i < kDqRows / 8; i += 2) {
    const auto pair = [&](float a, float b) {
      return pack_pair<T>(a * args.call.scale, b * args.call.scale);
    };
    const float4 a = fours[i], b = fours[i + 1];
    const uint32_t pairs[] = {pair(a.x, a.y), pair(a.z, a.w), pair(b.x, b.y), pair(b.z, b.w)};
    const int row = first_row + 8 * i + lane_index() / 16 * 8 + lane_index() % 8;
    store_matrices_transposed(&rounded[row][first_col + (lane_index() & 8)], pairs);
  }
  __syncthreads();
  const int col = threadIdx.x % (SIZE / 8) * 8;
  for (int row = threadIdx.x / (SIZE / 8); row < to.count && col < args.call.size;
       row += kHelperThreads / (SIZE / 8))
    *reinterpret_cast<uint4*>(row_of<T>(args.dq, to.batch, to.head, to.first + row) + col) =
        *reinterpret_cast<const uint4*>(&rounded[row][col]);
}
#endif

}  // namespace
}  // namespace speedtrap::flash
