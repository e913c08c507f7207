// Step 3: shared-memory tiles. A block takes 8 x 8 outputs, which cuts the loads from global
// memory to an eighth. That pays on large layers; a small one now has too few blocks for the card.
#include "ops/rnn_cell/ladder/shared_tile.cuh"

using namespace speedtrap::rnn;

SPEEDTRAP_KERNEL(const speedtrap::RnnCellArgs* args) {
  return with_layers(*args, [&](auto first, auto second) {
    return run_each(first, second, [&](auto layer) { return run_tiles(layer, args->stream); });
  });
}
