// The order in which output tiles are visited.
#pragma once

#include "native/cuda/element.cuh"

namespace speedtrap::cuda {

// Tiles that run at the same time should share rows of A and columns of B, so that L2 serves most
// loads. So tiles are numbered down the columns of a band `band` rows high, and each band starts
// at the side where the one above it ended.
struct TileOrder {
  unsigned rows, cols, band;

  struct Place {
    int row, col;
  };

  SPEEDTRAP_DEVICE Place operator()(unsigned index) const {
    const unsigned which = index / (band * cols), within = index % (band * cols);
    const unsigned height = min(band, rows - which * band), col = within / height;
    return {int(which * band + within % height), int(which % 2 ? cols - 1 - col : col)};
  }
};

}  // namespace speedtrap::cuda
