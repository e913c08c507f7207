// A GEMM for fp32 cells whose weights are large and whose batch is not. The library's GEMM first
// splits its operands in memory, which here would take as long as the products do. This one splits
// them into two TF32 parts in registers, so each weight crosses memory once.
#include "ops/rnn_cell/cuda/mma_tile.cuh"

namespace speedtrap::rnn {
namespace {

using V = Vector<fp32>;

// A block takes kEdge units and rows; a warp 64 units and 32 rows.
constexpr int kStages = 4, kChunks = 8, kSlab = kChunks * V::kSize;

struct Stage {
  uint4 weights[kEdge][kChunks], inputs[kEdge][kChunks];
};

static_assert(kStages * sizeof(Stage) == kLargeSharedBytes);

// Until at most `Pending` of this thread's groups of copies are under way.
template <int Pending>
SPEEDTRAP_DEVICE void wait_for_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(Pending) : "memory");
}

// Odd lines swap their halves, so that the two lines read together lie in different banks.
SPEEDTRAP_DEVICE int place(int line, int chunk) { return chunk ^ line % 2 * 4; }

// Lines beyond the edge repeat the last one, and columns beyond the depth are zero.
SPEEDTRAP_DEVICE void fetch(Stage& stage, const Layer<fp32>& layer, int64_t first_row,
                            int first_unit, int slab, unsigned thread) {
  const int chunk = thread % kChunks, k = slab * kSlab + chunk * V::kSize;
  const auto copy = [&](uint4& to, const fp32* from) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(&to)),
                 "l"(from), "r"(k < layer.depth ? 16 : 0));
  };
  const int inside = k < layer.depth ? k : 0;
#pragma unroll
  for (int i = 0; i < kEdge; i += kBlock / kChunks) {
    const int line = i + thread / kChunks, at = place(line, chunk);
    copy(stage.weights[line][at], layer.weights(min(first_unit + line, layer.units - 1)) + inside);
    copy(stage.inputs[line][at], layer.input(min(first_row + line, layer.batch - 1), inside));
  }
  asm volatile("cp.async.commit_group;");
}

// With the high part rounded, the product of two low parts is too small to matter.
template <bool Split>
struct Parts {
  V high, low;

  SPEEDTRAP_DEVICE void read(const uint4 (&lines)[kEdge][kChunks], int line, int chunk) {
    const uint4 bits = lines[line][place(line, chunk)];
    const V whole = high = {{bits.x, bits.y, bits.z, bits.w}};
    if constexpr (Split) {
      high = V::from([&](int i) { return __uint_as_float(whole.words[i] + 0x1000 & 0xffffe000); });
      low = V::from([&](int i) { return whole[i] - high[i]; });
    }
  }
};

// Calls `emit(index, row, unit, sum)` for those of this thread's 64 outputs that exist.
template <bool Split, class Emit>
SPEEDTRAP_DEVICE void sum_block(const Layer<fp32>& layer, int row_tiles, int zero, Emit emit) {
  const unsigned block = blockIdx.x + zero, thread = threadIdx.x + zero;
  extern __shared__ Stage stages[];
  const int64_t first_row = int64_t{block % row_tiles} * kEdge;
  const int first_unit = block / row_tiles * kEdge;
  const int line = thread % 32 / 4, quarter = thread % 4;
  const int own_units = thread / 32 % 2 * 64, own_rows = thread / 64 * 32;

#pragma unroll 1
  for (int slab = 0; slab < kStages - 1; ++slab)
    fetch(stages[slab], layer, first_row, first_unit, slab, thread);
  float totals[16][4] = {};
  for (int slab = 0; slab * kSlab < layer.depth; ++slab) {
    wait_for_copies<kStages - 2>();
    __syncthreads();
    const int ahead = slab + kStages - 1;
    fetch(stages[ahead % kStages], layer, first_row, first_unit, ahead, thread);
    const Stage& stage = stages[slab % kStages];
#pragma unroll
    for (int half = 0; half < kChunks; half += 4) {
      Parts<Split> inputs[4], top, bottom;
#pragma unroll
      for (int n = 0; n < 4; ++n)
        inputs[n].read(stage.inputs, own_rows + 8 * n + line, half + quarter);
#pragma unroll
      for (int m = 0; m < 4; ++m) {
        top.read(stage.weights, own_units + 16 * m + line, half + quarter);
        bottom.read(stage.weights, own_units + 16 * m + 8 + line, half + quarter);
#pragma unroll
        for (int n = 0; n < 4; ++n) {
          float sums[4] = {};  // Tensor cores truncate as they add, so long sums stay outside them.
          if constexpr (Split) {
            multiply(sums, top.low, bottom.low, inputs[n].high);
            multiply(sums, top.high, bottom.high, inputs[n].low);
          }
          multiply(sums, top.high, bottom.high, inputs[n].high);
#pragma unroll
          for (int i = 0; i < 4; ++i) totals[4 * m + n][i] += sums[i];
        }
      }
    }
  }
  wait_for_copies<0>();
  __syncthreads();

  // Through shared memory, so that neighbouring threads get neighbouring units.
  const auto tile = reinterpret_cast<float (*)[kEdge + 4]>(stages);
#pragma unroll
  for (int i = 0; i < 64; ++i) {
    const int row = own_rows + i / 4 % 4 * 8 + 2 * quarter + i % 2;
    tile[row][own_units + i / 16 * 16 + i / 2 % 2 * 8 + line] = totals[i / 4][i % 4];
  }
  __syncthreads();
  const int unit = thread % kEdge;
  if (first_unit + unit >= layer.units) return;
  const float bias = layer.bias_of(first_unit + unit);
#pragma unroll 2
  for (int i = 0, row = thread / kEdge; i < 64 && first_row + row < layer.batch; ++i, row += 2)
    emit(i, first_row + row, first_unit + unit, tile[row][unit] + bias);
}

}  // namespace

// An infinity has no low part, and makes its sums NaN. Those are then made again from whole values.
extern "C" __global__ void __launch_bounds__(kBlock, 1)
    speedtrap_rnn_large_fp32(const Layer<fp32> layer, int row_tiles) {
  uint64_t doubtful = 0;
  sum_block<true>(layer, row_tiles, 0, [&](int index, int64_t row, int unit, float sum) {
    doubtful |= uint64_t(isnan(sum) != 0) << index;
    layer.write(row, unit, sum);
  });
  if (!__syncthreads_or(doubtful != 0)) return;
  // The compiler cannot tell that this is 0, so it keeps no address of the first pass in a register.
  const int zero = row_tiles >> 31;
  sum_block<false>(layer, row_tiles, zero, [&](int index, int64_t row, int unit, float sum) {
    if (doubtful >> index & 1) layer.write(row, unit, sum);
  });
}

}  // namespace speedtrap::rnn
