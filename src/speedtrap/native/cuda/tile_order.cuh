// The order in which output tiles are visited.
#pragma once

#include "native/cuda/types.h"

namespace speedtrap::cuda {

// Tiles that run at the same time should share rows of A and columns of B, so that L2 serves most
// loads. So tiles are numbered down the columns of a band `band` rows high, and each band starts
// at the side where the one above it ended.
struct TileOrder {
  unsigned rows, cols, band;

  struct Place {
    int row, col;
  };

#ifdef __CUDACC__
  SPEEDTRAP_DEVICE Place operator()(unsigned index) const {
    const unsigned which = index / (band * cols), within = index % (band * cols);
    const unsigned height = min(band, rows - which * band), col = within / height;
    return {int(which * band + within % height), int(which % 2 ? cols - 1 - col : col)};
  }
#endif
};

// Division by a number that the host knows, as one multiplication. Dividends are below 2^31.
struct Divisor {
  unsigned value, multiplier, shift;

  Divisor() = default;
  Divisor(unsigned divisor) : value(divisor), shift(0) {
    while (uint64_t{1} << shift < divisor) ++shift;
    multiplier = (uint64_t{1} << (32 + shift)) / divisor + 1;  // Less its 33rd bit.
  }

  struct Result {
    unsigned quotient, remainder;
  };

  SPEEDTRAP_HOST_DEVICE Result divide(unsigned x) const {
    const unsigned quotient = (unsigned(uint64_t{x} * multiplier >> 32) + x) >> shift;
    return {quotient, x - quotient * value};
  }
};

// The same order with its divisions prepared on the host, for kernels that last microseconds.
struct PreparedTileOrder {
  Divisor band_tiles, band, last_band;
  unsigned whole_bands, cols;

  PreparedTileOrder() = default;
  PreparedTileOrder(const TileOrder& order)
      : band_tiles(order.band * order.cols),
        band(order.band),
        last_band(order.rows % order.band ? order.rows % order.band : 1),
        whole_bands(order.rows / order.band),
        cols(order.cols) {}

  SPEEDTRAP_HOST_DEVICE TileOrder::Place operator()(unsigned index) const {
    const auto [which, within] = band_tiles.divide(index);
    const auto [col, row] = which < whole_bands ? band.divide(within) : last_band.divide(within);
    return {int(which * band.value + row), int(which % 2 ? cols - 1 - col : col)};
  }
};

}  // namespace speedtrap::cuda
