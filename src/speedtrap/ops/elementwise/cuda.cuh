// Applies a function of two floats to broadcast operands, on the GPU. launch.cpp picks the kernel.
#pragma once

#include "native/cuda/dependent_launch.cuh"
#include "native/cuda/vector.cuh"
#include "ops/elementwise/transposed.cuh"

namespace speedtrap::cuda::binary {

using T = DTYPE;

SPEEDTRAP_DEVICE float compute(float a, float b);  // SPEEDTRAP_ELEMENTWISE defines it.

SPEEDTRAP_DEVICE Vector<T> apply(Vector<T> a, Vector<T> b) {
  return Vector<T>::from([&](int i) { return compute(a[i], b[i]); });
}

// Contiguous, aligned operands: one vector a thread.
extern "C" __global__ void speedtrap_elementwise_dense(
    const T* a, const T* b, T* out, int64_t count) {
  using V = Vector<T>;
  const int64_t at = (int64_t{blockIdx.x} * blockDim.x + threadIdx.x) * V::kSize;
  wait_for_earlier_kernels();
  admit_next_kernel();
  if (at + V::kSize <= count)
    return apply(V::load(a + at), V::load(b + at)).store(out + at);
#pragma unroll 1
  for (int64_t i = at; i < count; ++i) out[i] = T(compute(float(a[i]), float(b[i])));
}

SPEEDTRAP_DEVICE Vector<T> load_along(const T* from, int64_t stride, int count) {
  using V = Vector<T>;
  if (stride == 1) return V::load(from, 0, count, 0);
  if (stride == 0) return V::of(float(*from));
  return V::gather([=](int i) { return i < count ? from[i * stride] : T{}; });
}

// Any strides, where no vector of the result spans two lines of the innermost axis.
extern "C" __global__ void speedtrap_elementwise_vectors(
    const T* a, const T* b, T* out, int64_t count, const Walk walk) {
  const int64_t at = (int64_t{blockIdx.x} * kThreads + threadIdx.x) * Vector<T>::kSize;
  walk.advance(a, b, at);
  wait_for_earlier_kernels();
  admit_next_kernel();
  if (at >= count) return;
  const int left = min(count - at, int64_t{Vector<T>::kSize});
  apply(load_along(a, walk.axes[0].a_stride, left),
        load_along(b, walk.axes[0].b_stride, left))
      .store(out + at, 0, left);
}

extern "C" __global__ void speedtrap_elementwise_scalars(
    const T* a, const T* b, T* out, int64_t count, const Walk walk) {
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
      out[first + i * kThreads] = T(compute(float(of_a[i]), float(of_b[i])));
}

extern "C" __global__ void speedtrap_elementwise_tiles(
    const T* a, const T* b, T* out, const Transposition c, const Walk walk) {
  __shared__ SquareTile<T> of_a, of_b;
  uint32_t rest = blockIdx.x;
  const auto take = [&](uint32_t size) {
    const int64_t index = rest % size;
    rest /= size;
    return index;
  };
  const int64_t left = take(ceil_div(c.cols, kEdge)) * kEdge, middle = take(c.between);
  const int64_t top = take(ceil_div(c.rows, kEdge)) * kEdge, pitch = c.between * c.cols;
  const int64_t corner = (rest * c.rows + top) * pitch + middle * c.cols + left;
  const int rows = min(c.rows - top, int64_t{kEdge}), cols = min(c.cols - left, int64_t{kEdge});
  walk.advance(a, b, corner);
  wait_for_earlier_kernels();
  admit_next_kernel();
  stage(of_a, a, c.a_stride, walk.axes[0].a_stride, rows, cols);
  stage(of_b, b, c.b_stride, walk.axes[0].b_stride, rows, cols);
  __syncthreads();
  const int col = threadIdx.x % kEdge;
  if (col >= cols) return;
#pragma unroll 4
  for (int row = threadIdx.x / kEdge; row < rows; row += kThreads / kEdge)
    out[corner + row * pitch + col] = T(compute(float(of_a[row][col]), float(of_b[row][col])));
}

}  // namespace speedtrap::cuda::binary
