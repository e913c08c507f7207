// A tile of one operand in shared memory, as TMA writes it and wgmma reads it.
#pragma once

#include "native/cuda/tma.cuh"
#include "native/cuda/wgmma.cuh"

namespace speedtrap::cuda {

// `Edge` rows of A or columns of B, by 128 bytes of K. It is loaded in `Parts` equal parts, which
// different blocks of a cluster can fetch for each other.
//
// K-major, it is one line for each row. MN-major, it is square panels, with one line for each k.
template <class T, int Edge, Major Order, int Parts = 1>
struct alignas(1024) Tile {
  static constexpr bool kKMajor = Order == Major::kK;
  static constexpr int kDepth = kLineBytes / sizeof(T);
  static constexpr int kSlices = 4;  // wgmma instructions to cross the depth.
  static constexpr int kPanels = ceil_div(Edge, kDepth);
  static constexpr int kLines = kKMajor ? Edge : kPanels * kDepth;
  // Parts share out whole panels if they can, and else the lines of each.
  static constexpr bool kWholePanels = kPanels % Parts == 0;
  static constexpr int kBoxLines = kKMajor ? Edge / Parts : kWholePanels ? kDepth : kDepth / Parts;
  static_assert(kKMajor || sizeof(T) > 1, "wgmma transposes 16-bit types, and registers tf32");
  static_assert(kBoxLines % 8 == 0 && kBoxLines <= 256);

  T lines[kLines][kDepth];

  static constexpr BoxShape kBox{sizeof(T), kKMajor, kBoxLines};

#ifndef __CUDACC_RTC__
  static int make_map(CUtensorMap* map, const Operand& x) { return make_tensor_map(map, x, kBox); }
#endif

  // Calls visit(first line, box) for each box of one part of the tile whose corner is given.
  template <class Visit>
  static SPEEDTRAP_DEVICE void for_boxes(int edge, int k, int plane, int part, Visit&& visit) {
    if constexpr (kKMajor) {
      visit(part * kBoxLines, Box{k, edge + part * kBoxLines, plane});
    } else {
      constexpr int count = kWholePanels ? kPanels / Parts : kPanels;
#pragma unroll
      for (int i = 0; i < count; ++i) {
        const int panel = kWholePanels ? part * count + i : i;
        const int line = kWholePanels ? 0 : part * kBoxLines;
        visit(panel * kDepth + line, Box{edge + panel * kDepth, k + line, plane});
      }
    }
  }

  // Starts loading one part, into this block alone or into each block of the mask `blocks`.
  SPEEDTRAP_DEVICE void load(const CUtensorMap& map, int edge, int k, Barrier& arrived,
                             int plane = 0, int part = 0, uint16_t blocks = 0,
                             Eviction eviction = Eviction::kNormal) {
    for_boxes(edge, k, plane, part, [&](int line, Box box) {
      if (blocks)
        tma_multicast(lines[line], map, box, arrived, blocks, eviction);
      else
        tma_load(lines[line], map, box, arrived, eviction);
    });
  }

  // The operand of one wgmma: from row `edge`, a multiple of 64, the `index`th quarter of the depth.
  SPEEDTRAP_DEVICE Slice<T, Order> slice(int edge, int index) const {
    constexpr uint64_t swizzle_128 = 1ull << 62;
    constexpr uint64_t next_eight_lines = uint64_t{8 * kLineBytes / 16} << 32;
    constexpr uint32_t next_panel = (64 * kLineBytes / 16) << 16;
    const uint32_t start = (shared_address(lines[edge]) & 0x3ffff) / 16 | next_panel;
    return {swizzle_128 | next_eight_lines | (start + index * (kKMajor ? 2 : kLineBytes))};
  }
};

}  // namespace speedtrap::cuda
