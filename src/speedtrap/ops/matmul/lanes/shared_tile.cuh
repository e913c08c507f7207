// A tile in shared memory that a block's own threads fill, 16 bytes at a time.
#pragma once

#include "native/cuda/store.cuh"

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

// Two ways to put the same chunk of eight successive lines into different banks.
enum class Banks {
  padded,    // Each line is one chunk longer. WMMA can read nothing else.
  swizzled,  // Each line permutes its chunks, and stays aligned to 128 bytes.
};

template <class T, int Height, int Width, Banks Layout>
struct alignas(128) SharedTile {
  static constexpr bool kPadded = Layout == Banks::padded;
  static constexpr int kChunk = kChunkBytes / sizeof(T), kStride = kPadded ? Width + kChunk : Width;
  static_assert(kPadded || Width % (8 * kChunk) == 0);

  T lines[Height][kStride];

  SPEEDTRAP_DEVICE T* at(int line, int x) {
    return &lines[line][kPadded ? x : x ^ (line & 7) * kChunk];
  }

  template <class Source>
  static SPEEDTRAP_DEVICE bool inside(const Source& source, Box corner) {
    return corner.line + Height <= source.lines && corner.x + Width <= source.width;
  }

  // What lies beyond the source becomes zero, and is not read.
  template <int Threads, Copy How, bool Inside, class Source>
  SPEEDTRAP_DEVICE void fill(const Source& source, Box corner) {
    constexpr int across = Width / kChunk, down = Threads / across;
    static_assert(Threads % across == 0 && (Height % down == 0 || down > Height));
    const int x = threadIdx.x % across * kChunk, top = threadIdx.x / across;
    const int count = max(0, min(kChunk, source.width - corner.x - x));
    if (down > Height && top >= Height) return;
#pragma unroll
    for (int i = 0; i < Height; i += down) {
      const int line = corner.line + top + i;
      source.template fetch<How>(at(top + i, x), line, corner.x + x,
                                 Inside ? kChunk : line < source.lines ? count : 0);
    }
  }
};

// By all threads of the block. Away from the edges no copy has a branch around it, so a thread
// has all its loads under way before it waits for the first.
template <int Threads, Copy How, class Tiles, class A, class B>
SPEEDTRAP_DEVICE void fill_both(Tiles& tiles, const A& a, Box in_a, const B& b, Box in_b) {
  if (tiles.a.inside(a, in_a) && tiles.b.inside(b, in_b)) {
    tiles.a.template fill<Threads, How, true>(a, in_a);
    tiles.b.template fill<Threads, How, true>(b, in_b);
  } else {
    tiles.a.template fill<Threads, How, false>(a, in_a);
    tiles.b.template fill<Threads, How, false>(b, in_b);
  }
}

}  // namespace speedtrap::cuda
