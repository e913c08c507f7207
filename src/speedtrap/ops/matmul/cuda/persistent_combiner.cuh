// Takes the Writer's place in builds that combine their results with an auxiliary matrix z.
//
// The work is spread over the next tile's steps. For each patch, one step has TMA load z into the
// warp's patches, and a later one replaces z there by the result and sends that.
#pragma once

#include "ops/matmul/cuda/persistent_writer.cuh"

namespace speedtrap::cuda {
namespace {

class Combiner {
 public:
  SPEEDTRAP_DEVICE Combiner(const Params& p, Shared& shared, int warp)
      : p_(p), shared_(shared), warp_(warp) {}

  SPEEDTRAP_DEVICE void hold(const Sums& sums, Box corner) {
#pragma unroll
    for (int i = 0; i < Results::kCount; ++i) Results::round(sums, i, held_[i]);
    corner_ = corner, calls_ = 0;
  }

  SPEEDTRAP_DEVICE bool holding() const { return calls_ < kCallsEach * Results::kCount; }

  SPEEDTRAP_DEVICE void write_one_held() {
    const int index = calls_ / kCallsEach, call = calls_++ % kCallsEach;
    if (call == 0) load(index);
    if (call == kCallsEach - 1) combine_and_send(index);
  }

 private:
  using Results = Patches<kOutCols>;
  using A = ActivationsFor<Out>;
  static constexpr int kCallsEach = 3;  // The one in the middle gives the load time to arrive.
  static constexpr int kHalves = kAux == Aux::gated_gradient ? 2 : 1;

  SPEEDTRAP_DEVICE OutPatch& patch(int half) { return shared_.patches[half][warp_]; }
  SPEEDTRAP_DEVICE Barrier& arrived() { return shared_.aux_arrived[warp_]; }

  SPEEDTRAP_DEVICE Box box_of(int index, int half) const {
    const Box corner = Results::corner(corner_, index);
    return {corner.x, corner.line, half};
  }

  SPEEDTRAP_DEVICE void load(int index) {
    if (lane_index() != 0) return;
    tma_wait_stores<0>();
    arrived().arrive_expecting(kHalves * sizeof(OutPatch));
    for (int half = 0; half < kHalves; ++half) {
      tma_load(patch(half).lines, aux_map(p_), box_of(index, half), arrived());
      if (index + 1 < Results::kCount) tma_prefetch(aux_map(p_), box_of(index + 1, half));
    }
  }

  SPEEDTRAP_DEVICE void combine_and_send(int index) {
    static_assert(Results::kCount % 2 == 0 || !kReadsAux, "each tile starts at parity 0");
    __syncwarp();
    arrived().wait(index % 2);
    const int activation = p_.epilogue.activation;
    if constexpr (kAux == Aux::residual)
      combine([](float x, float z, float) { return float2{x + z}; });
    else if (activation == kGeluTanh)
      through([](float z) { return float2{A::gelu_tanh_derivative(z), A::gelu_tanh(z)}; });
    else if (activation == kSilu || kHalves == 2)
      through([](float z) { return float2{A::silu_derivative(z), A::silu(z)}; });
    else if (activation == kGelu)
      through([](float z) { return float2{A::gelu_derivative(z)}; });
    else
      combine([](float x, float z, float) { return float2{z <= 0 ? 0 : x}; });

    fence_async_proxy();
    __syncwarp();
    if (lane_index() == 0) {
      for (int half = 0; half < kHalves; ++half)
        tma_store(p_.c, box_of(index, half), patch(half).lines);
      tma_commit_stores();
    }
    // The next patch moves up, so that one copy of the code above serves them all.
#pragma unroll
    for (int i = 0; i < (Results::kCount - 1) * kPairs; ++i)
      held_[i / kPairs][i % kPairs] = held_[i / kPairs + 1][i % kPairs];
  }

  // `at(z)` is an activation's derivative and its value.
  template <class At>
  SPEEDTRAP_DEVICE void through(At at) {
    combine([&](float gradient, float z, float up) {
      const auto [derivative, value] = at(z);
      return float2{gradient * derivative * (kHalves == 2 ? up : 1), gradient * value};
    });
  }

  // `result(x, z, z's other half)` gives an element of each half of c.
  template <class Result>
  SPEEDTRAP_DEVICE void combine(Result result) {
#pragma unroll
    for (int col = 0; col < OutPatch::kCols; col += 16) {
      uint32_t z[2][4] = {};
      for (int half = 0; half < kHalves; ++half) load_matrices(z[half], patch(half).matrices(col));
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const float2 x = unpack_pair<Narrow>(held_[0][col / 4 + i]);
        const float2 first = unpack_pair<Narrow>(z[0][i]), other = unpack_pair<Narrow>(z[1][i]);
        const float2 low = result(x.x, first.x, other.x), high = result(x.y, first.y, other.y);
        z[0][i] = pack_pair<Narrow>(low.x, high.x), z[1][i] = pack_pair<Narrow>(low.y, high.y);
      }
      for (int half = 0; half < kHalves; ++half) store_matrices(patch(half).matrices(col), z[half]);
    }
  }

  static constexpr int kPairs = OutPatch::kCols / 4;

  const Params& p_;
  Shared& shared_;
  const int warp_;
  Pairs held_[Results::kCount];
  Box corner_;
  int calls_ = kCallsEach * Results::kCount;
};

}  // namespace
}  // namespace speedtrap::cuda
