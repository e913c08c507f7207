// The constants of cost.h. benchmarks/gemm/fit.py reads their names here, and fits them.
#pragma once

namespace speedtrap::planner {

// In microseconds, unless named ns. The values here are what the fit is drawn towards.
struct Constants {
  double launch = 2.0;
  double cluster_launch = 0.2;
  double cycle_ns = 0.52;          // Of the tensor cores on a cool card.
  double cycle_at_load_ns = 0.08;  // What full load adds to it: the card lowers its clock.
  // A wgmma rereads its rows of A, which costs as much as this many more columns.
  double narrow_columns = 10.0;
  double step_ns = 60.0;  // The least that any step takes.
  double line_issued_ns = 0.5;
  double line_received_ns = 0.6;
  double straddling = 2.5;
  double latency_ns = 700.0;  // Of a load. A ring of stages divides it.
  double l2_line_ns = 0.02;
  // The share of a's lines that reach L2 when the SMs of a GPC work on one row of tiles.
  double l2_merged = 0.6;
  // The same for each operand when they share columns, as they tend to with no hint.
  double l2_by_column_a = 0.8;
  double l2_by_column_b = 0.6;
  double l2_straddling = 1.4;
  double memory = 1.15;
  // What it adds when clusters fetch the same lines from memory at the same time.
  double shared_stream = 0.1;
  double feed_softness = 4.0;
  double softness = 5.0;
  double wave = 0.1;
  double store_ns = 0.04;  // For an element of a tile whose writing is not hidden.
  double copy_launch = 2.0;
  double copy = 1.8;
  double reduce = 1.5;
  double partial_ns = 0.002;
  double skinny_launch = 2.0;
  double skinny_split = 0.5;
  double skinny_split_each = 0.05;
  double skinny_store_ns = 0.2;
  double skinny_step_ns = 60.0;
  double deep_ring = 1.0;  // It keeps the next kernel from starting beside this one.
  // What it costs when some multiprocessors hold one block more than others.
  double skinny_sharing = 0.2;
  // For an element of a tile whose partial sums Stream-K passes to the block that owns it.
  double fixup_write_ns = 0.055;
  double fixup_read_ns = 0.027;
  double fixup_latency = 1.5;
};

constexpr Constants kFitted = [] {
  Constants fitted;
#include "ops/matmul/planner/fitted_constants.inc"
  return fitted;
}();

}  // namespace speedtrap::planner
