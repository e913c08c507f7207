// A tile in shared memory that a block's own threads fill, 16 bytes at a time.
#pragma once

#include "native/cuda/warp.cuh"

namespace speedtrap::cuda {

constexpr int kChunkBytes = 16;

enum class Copy {
  through_registers,
  async,  // cp.async: the thread goes on at once, and must call wait_for_copies() later.
};

SPEEDTRAP_DEVICE void wait_for_copies() { asm volatile("cp.async.wait_all;" ::: "memory"); }

// Copies `count` elements that lie `stride` apart, and fills the rest of the chunk with zeros.
template <class T>
SPEEDTRAP_DEVICE void copy_elements(T* to, const T* from, int count, int64_t stride = 1) {
  *reinterpret_cast<uint4*>(to) = {};
#pragma unroll 1
  for (int i = 0; i < count; ++i) to[i] = from[i * stride];
}

// The same for contiguous elements at an aligned address.
template <Copy How, class T>
SPEEDTRAP_DEVICE void copy_chunk(T* to, const T* from, int count) {
  if constexpr (How == Copy::async)
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(to)),
                 "l"(from), "r"(count * int(sizeof(T)))
                 : "memory");
  else if (count * sizeof(T) == kChunkBytes)
    *reinterpret_cast<uint4*>(to) = __ldg(reinterpret_cast<const uint4*>(from));
  else
    copy_elements(to, from, count);
}

// A matrix in global memory: `lines` contiguous, 16-byte aligned lines of `width` elements.
template <class T>
struct Lines {
  const T* data;
  int lines, width;
  int64_t stride;

  template <Copy How>
  SPEEDTRAP_DEVICE void fetch(T* to, int line, int x, int count) const {
    copy_chunk<How>(to, data + line * stride + x, count);
  }
};

// One chunk of padding a line puts eight successive lines into different banks.
template <class T, int Height, int Width>
struct alignas(128) PaddedTile {
  static constexpr int kChunk = kChunkBytes / sizeof(T), kStride = Width + kChunk;

  T at[Height][kStride];

  // By all threads of the block. What lies beyond the source becomes zero, and is not read.
  template <int Threads, Copy How, class Source>
  SPEEDTRAP_DEVICE void fill(const Source& source, int first_line, int first_x) {
    constexpr int across = Width / kChunk, down = Threads / across;
    static_assert(Threads % across == 0 && (Height % down == 0 || down > Height));
    const int x = threadIdx.x % across * kChunk, top = threadIdx.x / across;
    const int count = max(0, min(kChunk, source.width - first_x - x));
    const int lines = source.lines - first_line - top;
    if (down > Height && top >= Height) return;
#pragma unroll
    for (int i = 0; i < Height; i += down)
      source.template fetch<How>(&at[top + i][x], first_line + top + i, first_x + x,
                                 i < lines ? count : 0);
  }
};

}  // namespace speedtrap::cuda
