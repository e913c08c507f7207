// Rows of one head in shared memory, as TMA writes them and wgmma reads them.
#pragma once

#include "native/cuda/matrix_moves.cuh"
#include "native/cuda/tma.cuh"
#include "native/cuda/wgmma_registers.cuh"
#include "ops/attention/cuda/row_map.h"

namespace speedtrap::flash {

using namespace cuda;

// `count` rows from `first` on. If they are fewer than a tile has, the rest of it is zeros.
struct RowRange {
  int batch, head, first, count;
};

// Panels of 64 columns, each with one swizzled line of 128 bytes for every row.
template <class T, int Rows, int Cols>
struct alignas(1024) RowTile {
  static constexpr int kPanels = Cols / kPanelCols;
  static_assert(Rows % 16 == 0 && Cols % kPanelCols == 0);

  T panels[kPanels][Rows][kPanelCols];

  // The eight elements from `col` on, a multiple of 8.
  SPEEDTRAP_DEVICE T* at(int row, int col) {
    return &panels[col / kPanelCols][row][col % kPanelCols ^ row % 8 * 8];
  }

  // With a map whose box has fewer rows than the tile, that many from row `first` of the tile on.
  SPEEDTRAP_DEVICE void load(const RowMap& map, RowRange from, Barrier& arrived, int first = 0,
                             int box_rows = Rows) {
    const Corner corner(map, from, box_rows);
#pragma unroll
    for (int panel = 0; panel < kPanels; ++panel)
      asm volatile(
          "cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes"
          " [%0], [%1, {%2, %3, %4, %5}], [%6];" ::"r"(shared_address(panels[panel][first])),
          "l"(&map.map), "r"(panel * kPanelCols), "r"(corner.row), "r"(corner.low),
          "r"(corner.high), "r"(arrived.address())
          : "memory");
  }

  // Brings the rows of a later `load` as far as L2.
  static SPEEDTRAP_DEVICE void prefetch(const RowMap& map, RowRange from) {
    if (from.count <= 0) return;
    const Corner corner(map, from);
#pragma unroll
    for (int panel = 0; panel < kPanels; ++panel)
      asm volatile(
          "cp.async.bulk.prefetch.tensor.4d.L2.global [%0, {%1, %2, %3, %4}];" ::"l"(&map.map),
          "r"(panel * kPanelCols), "r"(corner.row), "r"(corner.low), "r"(corner.high)
          : "memory");
  }

  // An operand of a product that sums over columns: the `index`th 16 of them, from row `row` on.
  SPEEDTRAP_DEVICE Slice<T, Major::kK> cols(int index, int row = 0) const {
    return {descriptor(row * kLineBytes, index / 4 * sizeof(panels[0]) + index % 4 * 32)};
  }

  // An operand of a product that sums over rows: the `index`th 16 of them, from a panel on.
  SPEEDTRAP_DEVICE Slice<T, Major::kMN> rows(int index, int panel = 0) const {
    return {descriptor(panel * sizeof(panels[0]), index * 16 * kLineBytes)};
  }

  // This warp's 16 of the 64 rows from `row` on.
  SPEEDTRAP_DEVICE void read(Fragment<T, Cols>& to, int row = 0) {
    const int lane = lane_index();
    row += threadIdx.x % kWarpgroup / 32 * 16 + lane % 16;
#pragma unroll
    for (int col = 0; col < Cols; col += 16)
      load_matrices(to.pairs + col / 4, at(row, col + lane / 16 * 8));
  }

 private:
  // The coordinates of a box, as row_map.h explains them.
  struct Corner {
    int row, low, high;

    SPEEDTRAP_DEVICE Corner(const RowMap& map, RowRange from, int box_rows = Rows)
        : row(box_rows - max(min(from.count, box_rows), 0)) {
      const int64_t offset = from.batch * map.batch_stride + from.head * map.head_stride +
                             (from.first - row) * map.row_stride;
      constexpr int mask = (1 << kOffsetBits) - 1;
      low = offset & mask, high = offset >> kOffsetBits & mask;
    }
  };

  // The second offset is known to the compiler, so a run of slices costs one addition each.
  SPEEDTRAP_DEVICE uint64_t descriptor(uint32_t bytes, uint32_t constant_bytes) const {
    constexpr uint64_t swizzle_128 = 1ull << 62;
    constexpr uint64_t next_eight_lines = uint64_t{8 * kLineBytes / 16} << 32;
    constexpr uint32_t next_panel = sizeof(panels[0]) / 16 << 16;
    const uint32_t start = (shared_address(panels) + bytes & 0x3ffff) / 16 | next_panel;
    return swizzle_128 | next_eight_lines | (start + constant_bytes / 16);
  }
};

// Issues sums = a @ b^T, for the 64 rows of a from `row` on.
template <class T, int M, int N, int K>
SPEEDTRAP_DEVICE void multiply_transposed(Accumulator<N>& sums, const RowTile<T, M, K>& a,
                                          const RowTile<T, N, K>& b, int row = 0) {
#pragma unroll
  for (int i = 0; i < K / 16; ++i) sums.multiply(a.cols(i, row), b.cols(i), i > 0);
}

template <class T, int N, int K>
SPEEDTRAP_DEVICE void multiply_transposed(Accumulator<N>& sums, const Fragment<T, K>& a,
                                          const RowTile<T, N, K>& b) {
#pragma unroll
  for (int i = 0; i < K / 16; ++i) multiply(sums, a, i, b.cols(i), i > 0);
}

// Issues sums = a @ b, or with `add`, sums += a @ b.
template <class T, int N, int K>
SPEEDTRAP_DEVICE void multiply(Accumulator<N>& sums, const Fragment<T, K>& a,
                               const RowTile<T, K, N>& b, bool add) {
#pragma unroll
  for (int i = 0; i < K / 16; ++i) multiply(sums, a, i, b.rows(i), add || i > 0);
}

}  // namespace speedtrap::flash
