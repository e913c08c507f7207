// From a call's arguments to the types that a rung is instantiated with.
#pragma once

#include "native/cuda/launch.cuh"
#include "native/cuda/store.cuh"
#include "ops/matmul/args.h"

namespace speedtrap::cuda {

// Calls body(element, order of b), both as values whose types say it all.
template <class Body>
int with_operands(const MatmulArgs& p, Body&& body) {
  if ((p.m | p.n | p.k) >> 30) return kUnsupported;  // Coordinates have 32 bits.
  const auto with_order = [&](auto element) {
    if (p.b.col_stride == 1) return body(element, std::integral_constant<Major, Major::kMN>{});
    return body(element, std::integral_constant<Major, Major::kK>{});
  };
  if (p.dtype == kFp16) return with_order(fp16{});
  return p.dtype == kBf16 ? with_order(bf16{}) : kUnsupported;
}

template <class T>
Output<T> output_of(const MatmulArgs& p) {
  return {static_cast<T*>(p.c.data), int(p.m), int(p.n), p.c.row_stride, 0};
}

}  // namespace speedtrap::cuda
