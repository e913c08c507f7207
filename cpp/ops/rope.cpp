#include "speedtrap/rope.h"

#include "cpp/launch.h"
#include "ops/rope/args.h"

SPEEDTRAP_KERNELS(rope, RopeArgs)

namespace speedtrap::api {
namespace {

RopeRows rope_rows(Named named) {
  const Tensor& x = *named.tensor;
  if (x.elements() && x.strides.back() != 1)
    unsupported(std::string(named.name) + " must have contiguous rows");
  const size_t dims = x.shape.size();
  return {x.data, dims > 2 && x.shape[0] > 1 ? x.strides[0] : 0, dims == 4 ? x.strides[1] : 0,
          x.strides[dims - 2]};
}

}  // namespace
}  // namespace speedtrap::api

void speedtrap::v1::rope(const Tensor& q, const Tensor& k, const Tensor& cos, const Tensor& sin,
                         const Tensor& q_out, const Tensor& k_out, const Options& options) {
  using namespace api;
  check_call(kRopeShapes, {&q, &k, &cos, &sin, &q_out, &k_out});
  check_dims({"cos", &cos}, 2, 3);
  const int64_t batch = q.shape[0], heads = q.shape[1], length = q.shape[2], size = q.shape[3];
  if (size % 2) invalid("q has shape " + describe(q.shape) + ", but must have an even head size");
  if (cos.shape.size() == 3 && cos.shape[0] != 1) check_shape({"cos", &cos}, {batch, length, size});
  const int64_t rows = batch * length * (heads + k.shape[1]);
  const RopeArgs args{row_grid(rows, size / 2, {&q, &k, &cos, &sin, &q_out, &k_out}, options),
                      rope_rows({"q", &q}),
                      rope_rows({"k", &k}),
                      rope_rows({"cos", &cos}),
                      rope_rows({"sin", &sin}),
                      rope_rows({"q_out", &q_out}),
                      rope_rows({"k_out", &k_out}),
                      heads,
                      k.shape[1],
                      length,
                      false};
  if (rows && size) launch_rope(q, args);
}
