// A tiled lane whose rows of a come from a table, so that table[ids] is never written out.
#include <cassert>

#include "ops/embed_matmul/args.h"
#include "ops/matmul/lanes/tiled.cuh"

namespace speedtrap::cuda {
namespace {

// The table may have any strides: it is too large to copy for the sake of a few rows.
// --8<-- [start:lookup]
template <class T>
struct Lookup {
  const T* table;
  const int64_t* ids;
  int64_t rows, row_stride, col_stride;
  int lines, width;
  bool aligned;

  template <Copy How>
  SPEEDTRAP_DEVICE void fetch(T* to, int line, int x, int count) const {
    const int64_t id = count ? ids[line] : 0;
    if (id < 0 || id >= rows) {
      assert(!"embed_matmul: an id is out of range for the table");
      __trap();  // Also in a build without assertions.
    }
    const T* const from = table + id * row_stride + x * col_stride;
    aligned ? copy_chunk<How>(to, from, count) : copy_elements(to, from, count, col_stride);
  }
};
// --8<-- [end:lookup]

template <class T>
int run(const EmbedMatmulArgs& args) {
  using Lane = Tiled<WarpFor<T, 32, 32>, 64, 128, 128 / sizeof(T), Copy::async>;
  const Matrix& table = args.product.a;
  const uintptr_t starts = reinterpret_cast<uintptr_t>(table.data) | table.row_stride * sizeof(T);
  const Lookup<T> a{static_cast<const T*>(table.data), args.ids, args.rows, table.row_stride,
                    table.col_stride, int(args.product.m), int(args.product.k),
                    table.col_stride == 1 && starts % kChunkBytes == 0};
  return launch_tiled<Lane>(a, args.product);
}

}  // namespace
}  // namespace speedtrap::cuda

SPEEDTRAP_KERNEL(const speedtrap::EmbedMatmulArgs* args) {
  using namespace speedtrap::cuda;
  return with_element(args->product.dtype, [&](auto it) { return run<decltype(it)>(*args); });
}
