#include "speedtrap/embed_matmul.h"

#include "cpp/product.h"
#include "ops/embed_matmul/args.h"

extern "C" int speedtrap_embed_matmul_cpu(const speedtrap::EmbedMatmulArgs*);

namespace speedtrap::api {
namespace {

void embed_on_cpu(const EmbedMatmulArgs& args) {
  const MatmulArgs& p = args.product;
  for (int64_t i = 0; i < p.m; ++i)
    if (args.ids[i] < 0 || args.ids[i] >= args.rows)
      invalid("ids holds " + std::to_string(args.ids[i]) +
              ", which is out of range for a table of " + std::to_string(args.rows) + " rows");
  if (!p.m || !p.n || !p.k) return multiply(Device::cpu, p);
  check_status(speedtrap_embed_matmul_cpu(&args));
}

void embed_on_gpu(const EmbedMatmulArgs& args) {
  const MatmulArgs& p = args.product;
  if (!p.m || !p.n || !p.k) return multiply(Device::cuda, p);
  if constexpr (kWithCuda) gpu::embed(p, args.ids, args.rows);
}

}  // namespace
}  // namespace speedtrap::api

void speedtrap::v1::embed_matmul(const Tensor& ids, const Tensor& table, const Tensor& weight,
                                 const Tensor& out, const Options& options) {
  using namespace api;
  check_call(kEmbedMatmulShapes, {&ids, &table, &weight, &out});
  check_contiguous({"ids", &ids});
  const MatmulArgs product{
      as_operand({"table", &table}), as_operand({"weight", &weight}), as_rows({"out", &out}),
      ids.elements(), weight.shape[1], weight.shape[0], 1,
      dtype_code(table.dtype), thread_count(options), options.stream};
  const EmbedMatmulArgs args{product, static_cast<const int64_t*>(ids.data), table.shape[0]};
  ids.device == Device::cpu ? embed_on_cpu(args) : embed_on_gpu(args);
}
