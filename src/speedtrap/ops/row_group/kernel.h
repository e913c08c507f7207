// A kernel over rows, for the CPU if a C++ compiler builds the file and for the GPU if NVRTC does.
//
// A group works on one row at a time. On the CPU it is a thread; on the GPU it is a few lanes of a
// warp, or a block. The kernel is a function template of the group and of the arguments:
//
//   template <class Group>
//   SPEEDTRAP_PORTABLE void centre(Group& group, const Args& p) {
//     group.for_rows([&](int64_t i) {
//       const auto x = group.hold(group.row(p.x, i));
//       const float mean = group.sum([&](auto at) { return x[at]; }) / p.grid.cols;
//       group.each([&](auto at) { group.row(p.out, i).set(at, x[at] - mean); });
//     });
//   }
//   SPEEDTRAP_ROW_GROUP_KERNEL(centre, Args, 4)
//
// `at` stands for a few adjacent columns, and `x[at]` is their values as a Group::Floats, which has
// +, - and *. The macro's last argument is how many 16-byte vectors a GPU thread takes of a row.
//
//   row(rows, i, first)       a view of row i, from column `first`: `[at]` loads, `set` stores
//   hold(view)                the same values, in registers if they fit; zeros if its data is null
//   hold_result(view, value)  stores `value(at)` in the view, and holds the rounded values
//   sum(term)                 of `term(at)` over the row, in every thread
//   exp_sum(view)             the row's maximum, and the sum of exp(x - maximum)
//   column_sums(to)           `add(at, values)` for any rows, then `finish()`, leaves sums in `to`
//   is_first()                true in one thread of the group
//   one_hot(at, column), exp(x) for x <= 0, logistic(x)
#pragma once

#ifdef __CUDACC__
#include "ops/row_group/cuda.cuh"
#else
#include "ops/row_group/cpu.h"
#endif
