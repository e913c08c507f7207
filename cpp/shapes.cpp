#include "cpp/shapes.h"

#include <algorithm>

#include "cpp/arguments.h"
#include "speedtrap/memory.h"

namespace speedtrap::api {
namespace {

using Text = std::string_view;

// Removes the text before `separator`, and the separator, from `rest`, and returns that text.
Text take_until(Text& rest, Text separator) {
  const Text taken = rest.substr(0, rest.find(separator));
  rest.remove_prefix(std::min(rest.size(), taken.size() + separator.size()));
  return taken;
}

struct Operand : Named {
  bool is_output, is_int, is_fp32;
  Text leading;  // "...", "broadcast", or empty.
  std::vector<Text> dims;

  std::string has_shape() const {
    return std::string(name) + " has shape " + describe(tensor->shape);
  }
};

std::vector<Operand> operands_of(Text rule, std::initializer_list<const Tensor*> tensors) {
  std::vector<Operand> operands;
  operands.reserve(tensors.size());
  bool is_output = false;
  for (const Tensor* tensor : tensors) {
    const Text before = take_until(rule, "[");
    Text inside = take_until(rule, "]");
    is_output |= before.find("->") != Text::npos;
    Operand operand{{before.substr(before.rfind(' ') + 1), tensor},
                    is_output, before.find("int ") != Text::npos,
                    before.find("fp32 ") != Text::npos};
    while (!inside.empty()) {
      const Text dim = take_until(inside, ", ");
      if (dim == "..." || dim == "broadcast")
        operand.leading = dim;
      else
        operand.dims.push_back(dim);
    }
    if (tensor) operands.push_back(std::move(operand));
  }
  return operands;
}

// The sizes that the inputs seen so far have fixed, and which input fixed each.
class Sizes {
 public:
  void add(const Operand& x) {
    const Shape& shape = x.tensor->shape;
    check_dims(x, x.dims.size(), x.leading.empty() ? x.dims.size() : SIZE_MAX);
    const auto first = shape.end() - x.dims.size();
    for (size_t d = 0; d < x.dims.size(); ++d) add_size(x, x.dims[d], first[d]);
    if (!x.leading.empty()) add_leading(x, {shape.begin(), first});
  }

  Shape shape_of(const Operand& x) const {
    Shape shape = x.leading.empty() ? Shape{} : leading_;
    for (const Text dim : x.dims) shape.push_back(find(dim)->size);
    return shape;
  }

 private:
  struct Known {
    Text dim;
    int64_t size;
    const Operand* origin;
  };

  const Known* find(Text dim) const {
    for (const Known& known : known_)
      if (known.dim == dim) return &known;
    return nullptr;
  }

  void add_size(const Operand& x, Text dim, int64_t size) {
    if (dim.find('+') != Text::npos) {
      const Known &one = *find(take_until(dim, "+")), &other = *find(dim);
      if (size != one.size + other.size)
        invalid(x.has_shape() + ", but " + std::string(one.origin->name) + " and " +
                std::string(other.origin->name) + " have " +
                std::to_string(one.size + other.size) + " columns together");
    } else if (dim[0] == '2') {
      if (size % 2) invalid(x.has_shape() + ", but must hold two equal halves");
      known_.push_back({dim.substr(1), size / 2, &x});
    } else if (const Known* known = find(dim); !known) {
      known_.push_back({dim, size, &x});
    } else if (size != known->size) {
      if (x.tensor->shape.size() == 1) check_shape(x, {known->size});
      invalid(known->origin->has_shape() + ", which does not fit " + std::string(x.name) + "'s " +
              describe(x.tensor->shape));
    }
  }

  void add_leading(const Operand& x, Shape sizes) {
    if (!leading_from_) {
      leading_ = std::move(sizes), leading_from_ = &x;
      return;
    }
    const auto refuse = [&](const char* why) {
      invalid(x.has_shape() + why + std::string(leading_from_->name) + "'s " +
              describe(leading_from_->tensor->shape));
    };
    if (x.leading == "...") {
      if (sizes != leading_) refuse(", whose leading dimensions differ from those of ");
      return;
    }
    if (sizes.size() > leading_.size()) std::swap(sizes, leading_);
    for (size_t d = 0; d < sizes.size(); ++d) {
      int64_t &mine = leading_.rbegin()[d], theirs = sizes.rbegin()[d];
      if (mine != theirs && mine != 1 && theirs != 1) refuse(", which does not broadcast with ");
      if (mine == 1) mine = theirs;
    }
  }

  std::vector<Known> known_;
  Shape leading_;
  const Operand* leading_from_ = nullptr;
};

bool same_view(const Tensor& a, const Tensor& b) {
  return a.data == b.data && a.shape == b.shape && a.strides == b.strides;
}

}  // namespace

void check_call(Text rule, std::initializer_list<const Tensor*> tensors, InPlace in_place,
                Dtype integers) {
  const std::vector<Operand> operands = operands_of(rule, tensors);
  const Operand& lead =
      *std::find_if(operands.begin(), operands.end(), [](const Operand& x) { return !x.is_int; });
  for (const Operand& x : operands) {
    if (!x.is_int && !x.is_fp32)
      check_dtype(x, lead);
    else if (const Dtype wanted = x.is_int ? integers : Dtype::fp32; x.tensor->dtype != wanted)
      invalid(std::string(x.name) + " must have dtype " + name_of(wanted));
    check_placed(x, lead);
  }
  if (const std::string reason = why_unavailable(lead.tensor->device); !reason.empty())
    throw Error(Error::Kind::unavailable, reason);

  Sizes sizes;
  for (const Operand& x : operands) {
    if (!x.is_output) {
      sizes.add(x);
      continue;
    }
    check_shape(x, sizes.shape_of(x)), check_writable(x);
    for (const Operand* earlier = operands.data(); earlier != &x; ++earlier)
      if (in_place == InPlace::refused || !same_view(*x.tensor, *earlier->tensor))
        check_apart(x, *earlier);
  }
}

}  // namespace speedtrap::api
