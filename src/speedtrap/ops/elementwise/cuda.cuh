// Applies a function of two floats to broadcast operands, on the GPU.
#pragma once

#include "native/cuda/launch.cuh"
#include "native/cuda/vector.cuh"
#include "ops/elementwise/crosswise.cuh"

namespace speedtrap::cuda {
namespace binary {

constexpr int kScalarsPerThread = 4;

template <class Function, class T>
SPEEDTRAP_DEVICE Vector<T> apply(Vector<T> a, Vector<T> b) {
  return Vector<T>::from([&](int i) { return Function{}(a[i], b[i]); });
}

// Contiguous, aligned operands: one vector a thread.
template <class Function, class T>
__global__ void dense(const T* a, const T* b, T* out, int64_t count) {
  using V = Vector<T>;
  const int64_t at = (int64_t{blockIdx.x} * blockDim.x + threadIdx.x) * V::kSize;
  wait_for_earlier_kernels();
  admit_next_kernel();
  if (at + V::kSize <= count)
    return apply<Function>(V::load(a + at), V::load(b + at)).store(out + at);
#pragma unroll 1
  for (int64_t i = at; i < count; ++i) out[i] = T(Function{}(float(a[i]), float(b[i])));
}

template <class T>
SPEEDTRAP_DEVICE Vector<T> load_along(const T* from, int64_t stride, int count) {
  using V = Vector<T>;
  if (stride == 1) return V::load(from, 0, count, 0);
  if (stride == 0) return V::of(float(*from));
  return V::gather([=](int i) { return i < count ? from[i * stride] : T{}; });
}

// Any strides, where no vector of the result spans two lines of the innermost axis.
template <class Function, class T>
__global__ void by_vectors(const T* a, const T* b, T* out, int64_t count, const Walk walk) {
  const int64_t at = (int64_t{blockIdx.x} * kThreads + threadIdx.x) * Vector<T>::kSize;
  walk.advance(a, b, at);
  wait_for_earlier_kernels();
  admit_next_kernel();
  if (at >= count) return;
  const int left = min(count - at, int64_t{Vector<T>::kSize});
  apply<Function>(load_along(a, walk.axes[0].a_stride, left),
                  load_along(b, walk.axes[0].b_stride, left))
      .store(out + at, 0, left);
}

template <class Function, class T>
__global__ void by_scalars(const T* a, const T* b, T* out, int64_t count, const Walk walk) {
  const int64_t first = int64_t{blockIdx.x} * kThreads * kScalarsPerThread + threadIdx.x;
  wait_for_earlier_kernels();
  admit_next_kernel();
  T of_a[kScalarsPerThread], of_b[kScalarsPerThread];
#pragma unroll
  for (int i = 0; i < kScalarsPerThread; ++i) {
    const T *from_a = a, *from_b = b;
    walk.advance(from_a, from_b, min(first + i * kThreads, count - 1));
    of_a[i] = *from_a, of_b[i] = *from_b;
  }
#pragma unroll
  for (int i = 0; i < kScalarsPerThread; ++i)
    if (first + i * kThreads < count)
      out[first + i * kThreads] = T(Function{}(float(of_a[i]), float(of_b[i])));
}

}  // namespace binary

// `Function` is a type whose device-side operator() takes two floats.
template <class Function>
int map_binary(const BinaryArgs& p) {
  using namespace binary;
  if (p.dims < 0 || p.dims > kMostDims) return kUnsupported;
  return with_element(p.dtype, [&](auto element) {
    using T = decltype(element);
    constexpr int kVector = Vector<T>::kSize;
    const T *a = static_cast<const T*>(p.a), *b = static_cast<const T*>(p.b);
    T* const out = static_cast<T*>(p.out);
    const auto each_thread = [&](int elements) {
      return Launch{
          unsigned(ceil_div(p.count, kThreads * elements)), kThreads, p.stream, 0, 1, true};
    };
    if (p.dims == 0 && aligned16(a, b, out))
      return launch<dense<Function, T>>(each_thread(kVector), a, b, out, p.count);
    if (const Crossing crossing(p); crossing.axis) {
      const Launch how{unsigned(crossing.tiles), kThreads, p.stream, 0, 1, true};
      return launch<by_tiles<Function, T>>(how, a, b, out, crossing, Walk(p));
    }
    if (p.dims <= 1 || p.axes[0].size % kVector == 0)
      return launch<by_vectors<Function, T>>(each_thread(kVector), a, b, out, p.count, Walk(p));
    return launch<by_scalars<Function, T>>(each_thread(kScalarsPerThread), a, b, out, p.count,
                                           Walk(p));
  });
}

}  // namespace speedtrap::cuda
