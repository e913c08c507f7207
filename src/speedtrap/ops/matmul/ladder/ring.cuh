// The two sides of a ring of stages, for rungs 3 and up.
#pragma once

#include "native/cuda/pipeline.cuh"
#include "ops/matmul/ladder/rung.cuh"

namespace speedtrap::cuda {

// The producer and the consumers each keep a Cursor, and meet only at the pipeline's barriers.
template <class Stage, int Stages, int Cluster = 1>
struct Ring {
  Stage stages[Stages];
  Pipeline<Stages, Cluster> pipeline;

  // By the whole block. Returns the ring's first place.
  SPEEDTRAP_DEVICE Cursor open(int consumer_warps) {
    if (threadIdx.x == 0) pipeline.init(consumer_warps);
    Cluster == 1 ? __syncthreads() : sync_cluster();
    return {Stages};
  }

  // --8<-- [start:sides]
  // By one thread: loads all stages of one tile, each as soon as its place is free.
  template <class T>
  SPEEDTRAP_DEVICE void produce(const Product<T>& p, Box corner, Cursor& at) {
    for (int step = 0; step < p.steps; ++step, at.advance())
      stages[at.stage].load(p, corner, step, pipeline.acquire(at, sizeof(Stage)));
  }

  // By a warpgroup: multiplies each stage once it is full, and then gives it back.
  template <class Sums>
  SPEEDTRAP_DEVICE void consume(int steps, Sums& sums, int first_row, Cursor& at) {
#pragma unroll 1
    for (int step = 0; step < steps; ++step, at.advance()) {
      pipeline.wait(at);
      stages[at.stage].multiply(sums, first_row, step);
      wgmma_wait<0>();
      pipeline.release(at.stage);
    }
  }
  // --8<-- [end:sides]

  // --8<-- [start:overlapped]
  // The same, but it starts a stage's products before it waits for those of the stage before.
  template <class Sums>
  SPEEDTRAP_DEVICE void consume_overlapped(int steps, Sums& sums, int first_row, Cursor& at) {
    __builtin_assume(steps > 0);
    int previous = 0;
#pragma unroll 1
    for (int step = 0; step < steps; ++step, at.advance()) {
      pipeline.wait(at);
      stages[at.stage].multiply(sums, first_row, step);
      wgmma_wait<1>();
      if (step) pipeline.release(previous);
      previous = at.stage;
    }
    wgmma_wait<0>();
    for (auto& accumulator : sums) accumulator.settle();
    pipeline.release(previous);
  }
  // --8<-- [end:overlapped]
};

}  // namespace speedtrap::cuda
