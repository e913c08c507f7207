// Launches any build of persistent.cu.
#include "ops/matmul/cuda/stream_k.h"

namespace speedtrap::cuda {
namespace {

constexpr char kKernel[] = "speedtrap_gemm_persistent";
constexpr int64_t kPrefetchBytes = 768 << 10;  // Any more would hold up the first loads.

union Tail {
  StreamK stream_k;
  TensorMap aux;
};
using Params = PersistentParams<char, Tail>;

// The two halves of a gated matrix are planes, so that a box stops at the end of its own.
int make_result_map(CUtensorMap* map, const PersistentTraits& build, const MatmulArgs& product,
                    const Matrix& x, bool has_halves, int box_lines) {
  const Extent extent{product.n, product.m, x.row_stride, has_halves ? 2 : product.batch,
                      has_halves ? product.n : x.batch_stride};
  return make_tensor_map(map, x.data, build.out_item_size, extent, box_lines);
}

int describe_matrices(Params& p, const PersistentTraits& build, const GemmArgs& args) {
  const MatmulArgs& product = args.product;
  Operand a = operand_a(product), b = operand_b(product, build.gated);
  if (build.swapped) std::swap(a, b);
  const bool a_batched = a.planes > 1, b_batched = b.planes > 1 && !build.gated;
  if (build.from_pieces) a.planes = 3 * product.batch, b.planes = 3 * product.batch;
  // The halves of a gated b are its parts already.
  const BoxShape a_box = shared_among(build.a, build.tile_m, p.cluster.cols);
  const BoxShape b_box = shared_among(build.b, build.tile_n, build.gated ? 1 : p.cluster.rows);
  if (!a_box.lines || !b_box.lines || (build.gated && p.cluster.rows > 2)) return kUnsupported;
  SPEEDTRAP_TRY(describe(p.a_maps, p.a, a, a_box, build.tile_m));
  SPEEDTRAP_TRY(describe(p.b_maps, p.b, b, b_box, p.tile_cols));
  p.a.batched = a_batched, p.b.batched = b_batched;
  if (product.batch == 1 && args.splits <= 1 && !build.from_pieces)
    p.prefetch = prefetch_of(a, b, build.a.item_size, kPrefetchBytes);

  const Matrix& c = product.c;
  p.out = {static_cast<char*>(c.data), int(product.m), int(product.n), c.row_stride, c.batch_stride};
  if (build.aligned_c && !p.out.aligned_to(16, build.out_item_size)) return kUnsupported;
  if (!build.store_rows) return kOk;
  const bool gated_gradient = build.aux == Aux::gated_gradient;
  if (build.aux != Aux::none)
    SPEEDTRAP_TRY(make_result_map(&p.tail.aux, build, product, args.aux,
                                  build.gated || gated_gradient, build.store_rows));
  return make_result_map(&p.c, build, product, c, gated_gradient, build.store_rows);
}

void locate_first_jobs(Params& p, const Placement& placement, int clusters) {
  uint8_t indices[kMostMultiprocessors];
  placement.assign(indices, clusters);
  for (int i = 0; i < clusters; ++i) {
    const auto [plane, tile] = p.tiles.divide(p.jobs ? indices[i] : p.tail.stream_k.assignments[i].job);
    const auto [row, col] = p.order(tile);
    p.first[i] = {indices[i], uint8_t(row), uint8_t(col), uint8_t(plane)};
  }
}

int run(host::Cubin& cubin, const GemmArgs& args) {
  const PersistentTraits& build = *cubin.traits<PersistentTraits>();
  const MatmulArgs& product = args.product;
  if (!fits_coordinates(product)) return kUnsupported;
  host::Gpu gpu;
  SPEEDTRAP_TRY(host::gpu_of(product.stream, &gpu));
  if (!args.suits(gpu.multiprocessors)) return kWrongPlan;
  Params p{};
  const int cluster_m = std::max(args.cluster_m, 1), cluster_n = std::max(args.cluster_n, 1);
  const int cluster = cluster_m * cluster_n;
  if (kLargestCluster % cluster || std::max(cluster_m, cluster_n) > 4) return kUnsupported;
  p.cluster = {uint8_t(cluster_m), uint8_t(cluster_n), uint8_t(cluster),
               uint8_t(__builtin_ctz(cluster_m)), uint8_t(__builtin_ctz(cluster))};
  p.tile_cols = args.tile_cols ? args.tile_cols : build.out_cols;
  if (p.tile_cols != build.out_cols && p.tile_cols != build.out_cols - 8 * build.can_narrow)
    return kUnsupported;
  SPEEDTRAP_TRY(describe_matrices(p, build, args));

  const int splits = build.stream_k ? 1 : std::max(args.splits, 1);
  p.epilogue = args.epilogue, p.hints = args.hints, p.flag = args.flag;
  p.piece_steps = ceil_div(product.k, kLineBytes / build.a.item_size);
  p.steps = ceil_div(p.piece_steps * (build.from_pieces ? 6 : 1), splits);
  // Alone, a consumer of a narrow tile leaves the tensor cores idle, and with a short K it is
  // already behind its loads.
  p.stagger = build.tile_n >= 128 && p.steps >= 8 ? 3 : 1;
  const unsigned rows = ceil_div(p.a.edge, build.tile_m * cluster_m);
  const unsigned cols = ceil_div(p.b.edge, p.tile_cols * cluster_n);
  const int64_t jobs = int64_t{rows} * cols * product.batch * splits;
  if (jobs >= int64_t{1} << 31) return kUnsupported;
  p.tiles = rows * cols, p.splits = splits, p.jobs = jobs;

  host::Launch how{0, build.threads, product.stream, build.shared_bytes, cluster, true};
  const int resident = cluster == 1 ? gpu.multiprocessors : cubin.resident_clusters(kKernel, how, gpu);
  const int room = std::min({resident, gpu.multiprocessors / cluster, kMostMultiprocessors});
  if (room < 1) return kUnsupported;
  const unsigned usual_band = rows * cols <= room ? rows : 2048 / (build.tile_m * cluster_m);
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
    StreamK& plan = p.tail.stream_k;
    const int taking_part = divide(plan, jobs % room, p.steps, std::max(args.splits, 1), room, cost);
    assign_clusters(plan, room, placement);
    use_workspace(plan, args.workspace);
    p.jobs -= plan.jobs, clusters = p.jobs ? room : taking_part;
  }
  locate_first_jobs(p, placement, clusters);
  how.grid = cluster * clusters;
  return cubin.launch(kKernel, how, p);
}

}  // namespace
}  // namespace speedtrap::cuda

SPEEDTRAP_KERNEL(speedtrap::host::Cubin* cubin, const speedtrap::GemmArgs* args) {
  return speedtrap::cuda::run(*cubin, *args);
}
