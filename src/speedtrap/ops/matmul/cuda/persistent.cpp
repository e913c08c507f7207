// Launches any build of persistent.cu.
#include "ops/matmul/cuda/stream_k.h"

namespace speedtrap::cuda {
namespace {

constexpr char kKernel[] = "speedtrap_gemm_persistent";
using Params = PersistentParams<char, true>;

int describe_matrices(Params& p, const PersistentTraits& build, const MatmulArgs& product) {
  Operand a = operand_a(product), b = operand_b(product, build.gated);
  if (build.swapped) std::swap(a, b);
  p.a_batched = a.planes > 1, p.b_batched = b.planes > 1 && !build.gated;
  if (build.from_pieces) a.planes = 3 * product.batch, b.planes = 3 * product.batch;
  SPEEDTRAP_TRY(describe(p.a, a, build.a));
  SPEEDTRAP_TRY(describe(p.b, b, build.b));

  const Matrix& c = product.c;
  p.out = {static_cast<char*>(c.data), int(product.m), int(product.n), c.row_stride, c.batch_stride};
  if (build.aligned_c && !p.out.aligned_to(16, build.out_item_size)) return kUnsupported;
  if (!build.store_rows) return kOk;
  const Extent extent{product.n, product.m, c.row_stride, product.batch, c.batch_stride};
  return make_tensor_map(&p.c, c.data, build.out_item_size, extent, build.store_rows);
}

int run(host::Cubin& cubin, const GemmArgs& args) {
  const PersistentTraits& build = *cubin.traits<PersistentTraits>();
  const MatmulArgs& product = args.product;
  if (!fits_coordinates(product)) return kUnsupported;
  host::Gpu gpu;
  SPEEDTRAP_TRY(host::gpu_of(product.stream, &gpu));
  if (!args.suits(gpu.multiprocessors)) return kWrongPlan;
  Params p{};
  SPEEDTRAP_TRY(describe_matrices(p, build, product));

  const int splits = build.stream_k ? 1 : std::max(args.splits, 1);
  p.epilogue = args.epilogue, p.hints = args.hints, p.flag = args.flag;
  p.piece_steps = ceil_div(product.k, kLineBytes / build.a.item_size);
  p.steps = ceil_div(p.piece_steps * (build.from_pieces ? 6 : 1), splits);
  const unsigned rows = ceil_div(p.a.edge, build.tile_m * build.cluster_m);
  const unsigned cols = ceil_div(p.b.edge, build.out_cols * build.cluster_n);
  const int64_t jobs = int64_t{rows} * cols * product.batch * splits;
  if (jobs >= int64_t{1} << 31) return kUnsupported;
  p.tiles = rows * cols, p.splits = splits, p.jobs = jobs;

  const int cluster = build.cluster_m * build.cluster_n;
  host::Launch how{0, build.threads, product.stream, build.shared_bytes, cluster, true};
  const int resident = cluster == 1 ? gpu.multiprocessors : cubin.resident_clusters(kKernel, how, gpu);
  const int room = std::min({resident, gpu.multiprocessors / cluster, kMostMultiprocessors});
  if (room < 1) return kUnsupported;
  const unsigned usual_band = rows * cols <= room ? rows : 2048 / (build.tile_m * build.cluster_m);
  const unsigned band = std::min(rows, args.band ? args.band : usual_band);
  p.order = TileOrder{rows, cols, band};

  Placement placement{int(band), int(cols), int(band), nullptr};
  if (args.hints & kGpcByRow) placement.height = std::max(args.hints / kGpcRows % 16, 1);
  if (args.hints & (kGpcByRow | kGpcByColumn) && room == gpu.multiprocessors / cluster)
    placement.by_gpc = ClustersByGpc::get(cubin, gpu, cluster, product.stream);

  // No more clusters than the number of waves needs: they then stay in step, and share more of L2.
  int clusters = ceil_div(jobs, ceil_div(jobs, room));
  if (build.stream_k) {
    if (!args.workspace) return kUnsupported;
    // A step's time grows with the tile, as writing and reading it do. A flag takes about 1.3 us.
    const FixupCost cost{3.5f, 72000.0f / (build.tile_m * build.tile_n), 2};
    StreamK& plan = p.stream_k;
    const int taking_part = divide(plan, jobs % room, p.steps, std::max(args.splits, 1), room, cost);
    assign_clusters(plan, room, placement);
    use_workspace(plan, args.workspace);
    p.jobs -= plan.jobs, clusters = p.jobs ? room : taking_part;
  }
  placement.assign(p.first_job, clusters);
  how.grid = cluster * clusters;
  return cubin.launch(kKernel, how, p);
}

}  // namespace
}  // namespace speedtrap::cuda

SPEEDTRAP_KERNEL(speedtrap::host::Cubin* cubin, const speedtrap::GemmArgs* args) {
  return speedtrap::cuda::run(*cubin, *args);
}
