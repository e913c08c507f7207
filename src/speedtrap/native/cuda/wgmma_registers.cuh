// wgmma with its A operand in registers, where the result of an earlier product already is.
#pragma once

#include "native/cuda/wgmma.cuh"

namespace speedtrap::cuda {

// 64 x K values of 16 bits, two to a register, in the order of an Accumulator<K>. Of tf32, the same
// registers hold half as many columns.
template <class T, int K>
struct Fragment {
  uint32_t pairs[K / 4];

  SPEEDTRAP_DEVICE void round_from(const Accumulator<K>& from) {
#pragma unroll
    for (int i = 0; i < K / 4; ++i) pairs[i] = pack_pair<T>(from.sums[2 * i], from.sums[2 * i + 1]);
  }

  // Before wgmma_begin: keeps the compiler from computing a pair later than that.
  SPEEDTRAP_DEVICE void settle() {
#pragma unroll
    for (int i = 0; i < K / 4; ++i) asm volatile("" : "+r"(pairs[i])::"memory");
  }
};

namespace detail {

template <int N>
struct WgmmaFromRegisters;

// clang-format off
#define ST_ISSUE_FROM_REGISTERS(N, TYPES, TRANSPOSE, A0, A1, A2, A3, B, ADD)                    \
  asm volatile("{ .reg .pred add; setp.ne.b32 add, %" #ADD ", 0;\n"                             \
               "wgmma.mma_async.sync.aligned.m64n" #N TYPES " {" ST_NAMES_##N "}, "             \
               "{%" #A0 ", %" #A1 ", %" #A2 ", %" #A3 "}, %" #B ", add, 1, 1" TRANSPOSE "; }"   \
               : ST_SUMS_##N                                                                    \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b), "r"(int(add)),             \
                 "n"(int(TransposeB)))

// The numbers after N are those of the seven operands that follow the accumulators, the last first.
#define ST_WGMMA_FROM_REGISTERS(N, TB, ...)                                                     \
  template <>                                                                                   \
  struct WgmmaFromRegisters<N> {                                                                \
    template <class T, bool TransposeB>                                                         \
    static SPEEDTRAP_DEVICE void issue(float (&d)[N / 2], const uint32_t* a, uint64_t b,        \
                                       bool add) {                                              \
      if constexpr (std::is_same_v<T, bf16>)                                                    \
        ST_ISSUE_BY_LIST(N, "k16.f32.bf16.bf16", ", %" #TB, __VA_ARGS__);                       \
      else if constexpr (std::is_same_v<T, fp16>)                                               \
        ST_ISSUE_BY_LIST(N, "k16.f32.f16.f16", ", %" #TB, __VA_ARGS__);                         \
      else                                                                                      \
        ST_ISSUE_BY_LIST(N, "k8.f32.tf32.tf32", "", __VA_ARGS__);                               \
    }                                                                                           \
  };
#define ST_ISSUE_BY_LIST(...) ST_ISSUE_FROM_REGISTERS(__VA_ARGS__)

ST_WGMMA_FROM_REGISTERS(64, 38, 32, 33, 34, 35, 36, 37)
ST_WGMMA_FROM_REGISTERS(128, 70, 64, 65, 66, 67, 68, 69)
ST_WGMMA_FROM_REGISTERS(256, 134, 128, 129, 130, 131, 132, 133)
// clang-format on

}  // namespace detail

// Issues sums = a @ b, or with `add`, sums += a @ b, for the `index`th 16 columns of a.
template <int N, class T, int K, Major Order>
SPEEDTRAP_DEVICE void multiply(Accumulator<N>& sums, const Fragment<T, K>& a, int index,
                               Slice<T, Order> b, bool add) {
  detail::WgmmaFromRegisters<N>::template issue<T, Order == Major::kMN>(
      sums.sums, a.pairs + 4 * index, b.descriptor, add);
}

}  // namespace speedtrap::cuda
