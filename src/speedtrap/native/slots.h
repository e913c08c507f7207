// How code that a Python-embedded language generated is called: a stream, then one 8-byte slot for
// each integer or pointer parameter, in order.
#pragma once

#include <utility>

#include "native/abi.h"

namespace speedtrap {

struct Slots {
  void* stream;
  int64_t values[32];
};

namespace detail {
template <class Result, class... Parameters, size_t... Index>
Result call(Result (*function)(Parameters...), const int64_t* values, std::index_sequence<Index...>) {
  return function((Parameters)values[Index]...);
}
}  // namespace detail

template <class Result, class... Parameters>
Result call_with_slots(Result (*function)(Parameters...), const int64_t* values) {
  return detail::call(function, values, std::index_sequence_for<Parameters...>{});
}

}  // namespace speedtrap
