// Checks a call against the shape rule in its op's args.h. library/shapes.py gives the notation.
#pragma once

#include <initializer_list>
#include <string_view>

#include "speedtrap/core.h"

namespace speedtrap::api {

// Whether an output may be one of the inputs itself, with the same shape and strides.
enum class InPlace { refused, allowed };

// `tensors` are the inputs and then the outputs, in the rule's order; an optional input that was
// left out is null. It checks their dtypes, devices, strides and shapes, and that each output has
// contiguous rows and memory of its own. An `int` of the rule has the dtype `integers`.
void check_call(std::string_view rule, std::initializer_list<const Tensor*> tensors,
                InPlace in_place = InPlace::refused, Dtype integers = Dtype::int64);

}  // namespace speedtrap::api
