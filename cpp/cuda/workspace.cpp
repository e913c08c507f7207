// A stream reuses the blocks of its earlier calls, so a call usually queues nothing but kernels.
// Other blocks come from a stream-ordered pool.
#include <cuda_runtime_api.h>

#include <list>

#include "cpp/arguments.h"
#include "cpp/runtime.h"
#include "native/host/launcher.h"

namespace speedtrap::api::gpu {
namespace {

// The most that is kept for streams, and the most that a pool keeps besides.
constexpr size_t kKeptBytes = 64 << 20;

struct Idle {
  std::mutex lock;
  std::list<Workspace::Block> blocks;  // The longest unused first.
  size_t bytes = 0;
};

Idle& idle() {
  static Idle& all = *new Idle;  // Never freed: a static's destructor may still call an op.
  return all;
}

// A pool of our own leaves the program's settings alone.
cudaMemPool_t pool() {
  static std::mutex lock;
  static std::map<int, cudaMemPool_t> pools;
  int device = 0;
  check_status(cudaGetDevice(&device));
  const std::lock_guard guard(lock);
  cudaMemPool_t& found = pools[device];
  if (!found) {
    cudaMemPoolProps properties{};
    properties.allocType = cudaMemAllocationTypePinned;
    properties.location = {cudaMemLocationTypeDevice, device};
    uint64_t kept_bytes = kKeptBytes;
    cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;  // The first call may be captured.
    cudaThreadExchangeStreamCaptureMode(&mode);
    int status = cudaMemPoolCreate(&found, &properties);
    if (!status)
      status = cudaMemPoolSetAttribute(found, cudaMemPoolAttrReleaseThreshold, &kept_bytes);
    cudaThreadExchangeStreamCaptureMode(&mode);
    check_status(status);
  }
  return found;
}

// Nothing while the stream is captured: a graph must own its memory.
std::optional<Workspace::Owner> owner_of(void* stream) {
  host::Gpu gpu;
  unsigned long long id;
  check_status(host::gpu_of(stream, &gpu));
  if (host::is_capturing(stream)) return std::nullopt;
  check_status(SPEEDTRAP_CU(cuStreamGetId, static_cast<CUstream>(stream), &id));
  return Workspace::Owner{gpu.context_id, id};
}

// The smallest that is large enough, unless most of it would go to waste.
void* reuse(Workspace::Block& wanted) {
  Idle& kept = idle();
  const std::lock_guard guard(kept.lock);
  auto best = kept.blocks.end();
  for (auto it = kept.blocks.begin(); it != kept.blocks.end(); ++it)
    if (it->owner == wanted.owner && wanted.bytes <= it->bytes && it->bytes <= 2 * wanted.bytes &&
        (best == kept.blocks.end() || it->bytes <= best->bytes))
      best = it;
  if (best == kept.blocks.end()) return nullptr;
  wanted = *best;
  kept.bytes -= best->bytes;
  kept.blocks.erase(best);
  return wanted.memory;
}

// Only this stream's blocks can make room: another's may still be in use.
void keep(const Workspace::Block& block, cudaStream_t stream) {
  Idle& kept = idle();
  const std::lock_guard guard(kept.lock);
  kept.blocks.push_back(block);
  kept.bytes += block.bytes;
  for (auto it = kept.blocks.begin(); kept.bytes > kKeptBytes;) {
    if (it->owner != block.owner) {
      ++it;
      continue;
    }
    cudaFreeAsync(it->memory, stream);
    kept.bytes -= it->bytes;
    it = kept.blocks.erase(it);
  }
}

}  // namespace

Workspace::~Workspace() {
  const auto stream = static_cast<cudaStream_t>(stream_);
  for (const Block& block : blocks_)
    if (block.memory && block.owner && block.bytes <= kKeptBytes)
      keep(block, stream);
    else if (block.memory)
      cudaFreeAsync(block.memory, stream);
}

void* Workspace::take(size_t bytes) {
  Block& block = blocks_.emplace_back(Block{nullptr, bytes, owner_of(stream_)});
  if (!reuse(block))
    check_status(
        cudaMallocFromPoolAsync(&block.memory, bytes, pool(), static_cast<cudaStream_t>(stream_)));
  return block.memory;
}

void* Workspace::take_zeros(size_t bytes) {
  void* const block = take(bytes);
  check_status(cudaMemsetAsync(block, 0, bytes, static_cast<cudaStream_t>(stream_)));
  return block;
}

}  // namespace speedtrap::api::gpu
