// The arguments of realign.cu and split.cu, which rewrite both operands before a product.
#pragma once

#include "native/abi.h"

namespace speedtrap {

// `planes` x `lines` lines of `width` contiguous units, to be written to dense lines of `pitch`
// units, which is a multiple of the run that one thread handles.
struct Lines {
  const void* source;
  void* target;
  int64_t width, lines, planes, line_stride, plane_stride, pitch;
};

struct LinesArgs {
  Lines operands[2];  // The second may have no lines.
  int32_t* flag;      // If there is one, it is cleared first.
  void* stream;
};

}  // namespace speedtrap
