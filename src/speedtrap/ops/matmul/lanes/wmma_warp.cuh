// A warp's share of a tile, multiplied on the tensor cores in WMMA fragments of 16 x 16 x 16.
#pragma once

#include <mma.h>

#include "native/cuda/store.cuh"

namespace speedtrap::cuda {

namespace wmma = nvcuda::wmma;

// For bf16, nvcc does not see that the pointer is into shared memory, and load_matrix_sync then
// becomes four scalar loads. Spelt out in PTX it is one ldmatrix, as it is for fp16.
template <class Use, class T>
SPEEDTRAP_DEVICE void load_fragment(wmma::fragment<Use, 16, 16, 16, T, wmma::row_major>& to,
                                    const T* from, int stride) {
  uint32_t* const parts = reinterpret_cast<uint32_t*>(to.x);
#define ST_LOAD(USE)                                                                           \
  asm volatile("wmma.load." USE ".sync.aligned.row.m16n16k16.shared.bf16 "                     \
               "{%0, %1, %2, %3}, [%4], %5;"                                                   \
               : "=r"(parts[0]), "=r"(parts[1]), "=r"(parts[2]), "=r"(parts[3])                \
               : "r"(shared_address(from)), "r"(stride)                                        \
               : "memory")
  if constexpr (std::is_same_v<T, fp16>) wmma::load_matrix_sync(to, from, stride);
  else if constexpr (std::is_same_v<Use, wmma::matrix_a>) ST_LOAD("a");
  else ST_LOAD("b");
#undef ST_LOAD
}

template <class T, int Rows, int Cols>
struct WmmaWarp {
  using Element = T;
  static constexpr int kRows = Rows, kCols = Cols, kDown = Rows / 16, kAcross = Cols / 16;
  struct alignas(32) Scratch {
    float at[16 * 16];
  };

  wmma::fragment<wmma::accumulator, 16, 16, 16, float> sums[kDown * kAcross];

  SPEEDTRAP_DEVICE WmmaWarp() {
#pragma unroll
    for (auto& fragment : sums) wmma::fill_fragment(fragment, 0.0f);
  }

  // --8<-- [start:multiply]
  // kDown + kAcross fragments are read for kDown * kAcross products.
  template <int Depth, class TileA, class TileB>
  SPEEDTRAP_DEVICE void multiply(const TileA& a, const TileB& b, int row, int col) {
#pragma unroll
    for (int k = 0; k < Depth; k += 16) {
      wmma::fragment<wmma::matrix_a, 16, 16, 16, T, wmma::row_major> of_a;
      wmma::fragment<wmma::matrix_b, 16, 16, 16, T, wmma::row_major> of_b[kAcross];
#pragma unroll
      for (int j = 0; j < kAcross; ++j)
        load_fragment(of_b[j], &b.lines[k][col + 16 * j], TileB::kStride);
#pragma unroll
      for (int i = 0; i < kDown; ++i) {
        load_fragment(of_a, &a.lines[row + 16 * i][k], TileA::kStride);
#pragma unroll
        for (int j = 0; j < kAcross; ++j)
          wmma::mma_sync(sums[i * kAcross + j], of_a, of_b[j], sums[i * kAcross + j]);
      }
    }
  }
  // --8<-- [end:multiply]

  // WMMA does not say which thread holds which sum, so they pass through shared memory.
  SPEEDTRAP_DEVICE void store(const Output<T>& out, int row, int col, Scratch& scratch) const {
#pragma unroll
    for (int n = 0; n < kDown * kAcross; ++n) {
      wmma::store_matrix_sync(scratch.at, sums[n], 16, wmma::mem_row_major);
      __syncwarp();
#pragma unroll 1
      for (int i = lane_index(); i < 16 * 16; i += 32) {
        const Box place{col + n % kAcross * 16 + i % 16, row + n / kAcross * 16 + i / 16};
        if (place.line < out.rows && place.x < out.cols) *out.at(place) = T(scratch.at[i]);
      }
      __syncwarp();
    }
  }
};

}  // namespace speedtrap::cuda
