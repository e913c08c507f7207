// The arguments of the routing kernels. Each token has `choices` experts, and the sorted rows are
// one for each choice of each token, in order of expert and then of token.
#pragma once

#include "ops/row_group/args.h"

namespace speedtrap {

// A stable counting sort of `count` choices. An id that is no expert comes after all that are.
struct SortArgs {
  const int64_t* ids;
  int32_t* places;  // The sorted row of each choice.
  int32_t* ends;    // Of each expert's sorted rows.
  int32_t* tokens;  // The token of each sorted row.
  int32_t count, experts, choices;
  void* stream;
};

// The grid has a row for each token. Where `weights` is null, each is 1.
//
//   scatter.cpp   sorted[place] = weight * token, for each of a token's choices; and if `dots` is
//                 not null, dots[choice] = token . others[place]
//   combine.cpp   token = the sum over its choices of weight * sorted[place]
struct RoutingArgs {
  RowGrid grid;
  StridedRows tokens, sorted, others;
  const int32_t* places;
  const float* weights;
  float* dots;
  int32_t choices;
};

}  // namespace speedtrap
