// A ring of shared-memory stages that a producer fills and consumers drain.
#pragma once

#include "native/cuda/barrier.cuh"

namespace speedtrap::cuda {

// A place in the ring. The producer and each consumer keep their own.
struct Cursor {
  int stages;
  int stage = 0, parity = 0;

  SPEEDTRAP_DEVICE void advance() {
    if (++stage == stages) stage = 0, parity ^= 1;
  }
  SPEEDTRAP_DEVICE void skip(int steps) {
    parity ^= (stage + steps) / stages & 1;
    stage = (stage + steps) % stages;
  }
};

// With Blocks > 1, the blocks of a cluster fill each other's stages by multicast, so a stage is
// free only once the consumers of all of them have released it. A kernel whose clusters are sized at
// its launch gives the most as Blocks, and passes the size to `release`.
template <int MostStages, int Blocks = 1>
class Pipeline {
 public:
  // By one thread. `warps` is how many warps of one block read each stage, and `producers` how many
  // threads arrive as it is filled.
  SPEEDTRAP_DEVICE void init(int warps, int stages = MostStages, int producers = 1) {
    for (int i = 0; i < stages; ++i) full_[i].init(producers), empty_[i].init(warps * Blocks);
    publish_barriers();
  }

  // The same in two halves, for two threads.
  SPEEDTRAP_DEVICE void init_full(int producers, int stages = MostStages) {
    for (int i = 0; i < stages; ++i) full_[i].init(producers);
    publish_barriers();
  }
  SPEEDTRAP_DEVICE void init_empty(int warps_of_cluster, int stages = MostStages) {
    for (int i = 0; i < stages; ++i) empty_[i].init(warps_of_cluster);
    publish_barriers();
  }

  // For a producer that has more to do between the two halves of `acquire`.
  SPEEDTRAP_DEVICE Barrier& await_free(const Cursor& at) {
    empty_[at.stage].wait(at.parity ^ 1);
    return full_[at.stage];
  }

  // Producer: waits until the stage is free, and returns the barrier that its loads signal.
  SPEEDTRAP_DEVICE Barrier& acquire(const Cursor& at, int bytes) {
    await_free(at).arrive_expecting(bytes);
    return full_[at.stage];
  }

  // Producer, at its end: a block must outlive the releases that other blocks send to it.
  SPEEDTRAP_DEVICE void finish(Cursor at) {
    if constexpr (Blocks > 1)
      for (int i = 0; i < at.stages; ++i, at.advance()) empty_[at.stage].wait(at.parity ^ 1);
  }

  // Consumer: waits until the stage is full.
  SPEEDTRAP_DEVICE void wait(const Cursor& at) const { full_[at.stage].wait(at.parity); }

  // Consumer, by whole warps: this warp has finished reading the stage.
  SPEEDTRAP_DEVICE void release(int stage, int blocks = Blocks) {
    if (lane_index() >= blocks) return;
    if constexpr (Blocks == 1)
      empty_[stage].arrive();
    else
      empty_[stage].arrive_in_block(lane_index());
  }

 private:
  Barrier full_[MostStages], empty_[MostStages];
};

}  // namespace speedtrap::cuda
