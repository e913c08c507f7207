// Chooses the vector width at run time, so that one binary serves every CPU of its family.
#pragma once

#include <cstdlib>
#include <cstring>
#include <type_traits>

#define SPEEDTRAP_INLINE inline __attribute__((always_inline))

namespace speedtrap::cpu {

template <int Lanes>
struct VectorOf {
  typedef float type __attribute__((vector_size(4 * Lanes), aligned(4), may_alias));
};
template <int Lanes>
using Vector = typename VectorOf<Lanes>::type;

// Floats in a vector: 16 with AVX-512, 8 with AVX2, else 4.
// SPEEDTRAP_CPU_ISA=avx2 or =portable sets a ceiling.
inline int widest_lanes() {
#ifdef __x86_64__
  const char* ceiling = std::getenv("SPEEDTRAP_CPU_ISA");
  const auto capped_at = [&](const char* isa) { return ceiling && !std::strcmp(ceiling, isa); };
  if (capped_at("portable")) return 4;
  if (!capped_at("avx2") && __builtin_cpu_supports("avx512bw") &&
      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl"))
    return 16;
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return 8;
#endif
  return 4;
}

// Isa<Lanes>::run(body) compiles `body`, and all that it calls, for that instruction set.
// Open parallel regions outside it: a compiler moves their code to a function of its own.
template <int Lanes>
struct Isa;

#define SPEEDTRAP_DEFINE_ISA(LANES, ...)                                     \
  template <>                                                                \
  struct Isa<LANES> {                                                        \
    static constexpr int lanes = LANES;                                      \
    template <class Body>                                                    \
    __attribute__((noinline, __VA_ARGS__)) static void run(Body&& body) {    \
      body();                                                                \
    }                                                                        \
  }

SPEEDTRAP_DEFINE_ISA(4, flatten);
#ifdef __x86_64__
SPEEDTRAP_DEFINE_ISA(8, flatten, target("avx2,fma,f16c"));
SPEEDTRAP_DEFINE_ISA(16, flatten, target("avx512f,avx512bw,avx512dq,avx512vl,fma,f16c"));
#endif
#undef SPEEDTRAP_DEFINE_ISA

// Calls `choose` with the widest Isa of this CPU.
template <class Choose>
auto with_widest_isa(Choose&& choose) {
#ifdef __x86_64__
  const int lanes = widest_lanes();
  if (lanes == 16) return choose(Isa<16>{});
  if (lanes == 8) return choose(Isa<8>{});
#endif
  return choose(Isa<4>{});
}

}  // namespace speedtrap::cpu
