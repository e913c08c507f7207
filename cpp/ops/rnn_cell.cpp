#include "speedtrap/rnn_cell.h"

#include <algorithm>

#include "cpp/launch.h"
#include "cpp/product.h"
#include "ops/rnn_cell/args.h"

SPEEDTRAP_KERNELS(rnn_cell, RnnCellArgs)
extern "C" speedtrap::api::GpuKernel speedtrap_rnn_cell_combine;

namespace speedtrap::api {
namespace {

// The cell's own kernel reads the weights once for each 8 rows of the batch.
bool repays_the_gemm(const RnnCellArgs& p, int64_t weight_bytes) {
  const int64_t passes = ceil_div(p.batch, 8);
  return p.input_size && p.hidden_size && p.output_size && passes > 2 &&
         passes * weight_bytes > 1 << 26;
}

// x and hidden each meet their own columns of the weight, so nothing is concatenated.
void run_on_gemm(const RnnCellArgs& p, int64_t item_size) {
  if constexpr (kWithCuda) {
    const auto at = [&](const void* data, int64_t offset) {
      return const_cast<char*>(static_cast<const char*>(data)) + offset * item_size;
    };
    const int64_t units = p.hidden_size, chunk = std::max<int64_t>(1, (32 << 20) / (8 * units));
    for (int64_t top = 0; top < p.batch; top += chunk) {
      gpu::Workspace workspace(p.stream);
      RnnCellArgs part = p;
      part.batch = std::min(chunk, p.batch - top);
      part.new_hidden = at(p.new_hidden, top * units);
      part.workspace = workspace.take(8 * part.batch * units);
      const auto product = [&](int index, const void* x, int64_t stride, int64_t first, int64_t k) {
        const Matrix a{at(x, top * stride), stride, 1, 0},
            b{at(p.i2h_weight, first), 1, p.i2h_stride, 0};
        const Matrix c{static_cast<float*>(part.workspace) + index * part.batch * units, units, 1,
                       0};
        gpu::multiply_to_fp32({a, b, c, part.batch, units, k, 1, p.dtype, 1, p.stream});
      };
      product(0, p.x, p.x_stride, 0, p.input_size);
      product(1, p.hidden, p.hidden_stride, p.input_size, units);
      check_status(speedtrap_rnn_cell_combine(&part, p.dtype));
    }
    const Matrix state{p.new_hidden, units, 1, 0}, weight{at(p.h2o_weight, 0), 1, p.h2o_stride, 0};
    const Matrix output{p.output, p.output_size, 1, 0};
    Epilogue epilogue{};
    epilogue.bias = p.h2o_bias;
    gpu::multiply({state, weight, output, p.batch, p.output_size, units, 1, p.dtype, 1, p.stream},
                  epilogue);
  }
}

}  // namespace
}  // namespace speedtrap::api

void speedtrap::v1::rnn_cell(const Tensor& x, const Tensor& hidden, const Tensor& i2h_weight,
                             const Tensor& i2h_bias, const Tensor& h2o_weight,
                             const Tensor& h2o_bias, const Tensor& output, const Tensor& new_hidden,
                             const Options& options) {
  using namespace api;
  check_call(kRnnCellShapes,
             {&x, &hidden, &i2h_weight, &i2h_bias, &h2o_weight, &h2o_bias, &output, &new_hidden});
  check_contiguous({"i2h_bias", &i2h_bias}), check_contiguous({"h2o_bias", &h2o_bias});
  check_contiguous({"output", &output}), check_contiguous({"new_hidden", &new_hidden});

  const RnnCellArgs args{x.data,
                         hidden.data,
                         i2h_weight.data,
                         i2h_bias.data,
                         h2o_weight.data,
                         h2o_bias.data,
                         output.data,
                         new_hidden.data,
                         options.stream,
                         row_count(x),
                         x.shape.back(),
                         hidden.shape.back(),
                         output.shape.back(),
                         row_stride({"x", &x}),
                         row_stride({"hidden", &hidden}),
                         row_stride({"i2h_weight", &i2h_weight}),
                         row_stride({"h2o_weight", &h2o_weight}),
                         dtype_code(x.dtype),
                         thread_count(options),
                         nullptr};
  const int64_t size = item_size(x.dtype), weights = i2h_weight.elements() + h2o_weight.elements();
  if (x.device == Device::cuda && repays_the_gemm(args, weights * size))
    return run_on_gemm(args, size);
  if (output.elements() || new_hidden.elements()) launch_rnn_cell(x, args);
}
