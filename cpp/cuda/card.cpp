// Asks a GPU what the choice of a plan needs to know about it.
#include <algorithm>

#include "cpp/arguments.h"
#include "cpp/cuda/choice.h"
#include "native/host/launcher.h"

namespace speedtrap::api::gpu {
namespace {

constexpr char kEmptyKernel[] =
    ".version 7.8\n.target sm_90\n.address_size 64\n.visible .entry empty() { ret; }";
constexpr int kSharedBytes = 200 << 10;  // So that one block takes a whole multiprocessor.

NamedCard ask(const host::Gpu& gpu, void* stream) {
  CUdevice device;
  check_status(SPEEDTRAP_CU(cuCtxGetDevice, &device));
  const auto attribute = [&](CUdevice_attribute which) {
    int value = 0;
    check_status(SPEEDTRAP_CU(cuDeviceGetAttribute, &value, which, device));
    return value;
  };
  char name[256];
  check_status(SPEEDTRAP_CU(cuDeviceGetName, name, sizeof name, device));

  const int count = gpu.multiprocessors;
  const double kilohertz = attribute(CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE);
  const int bits = attribute(CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH);
  NamedCard card{{count, kilohertz * bits / 4e3, {count}}, name};  // Both edges of the clock.
  if (count != attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT))
    card.name += ", " + std::to_string(count) + " SMs";
  // A cluster cannot span two GPCs, whose sizes differ from card to card.
  static host::Cubin empty(kEmptyKernel);
  for (int size = 2; size <= planner::kLargestCluster; ++size) {
    const int resident = empty.resident_clusters("empty", {0, 128, stream, kSharedBytes, size}, gpu);
    card.filled[size - 1] = size * std::min(resident, count / size);
  }
  return card;
}

}  // namespace

const NamedCard& card_of(void* stream) {
  static std::mutex lock;
  static std::map<unsigned long long, NamedCard> cards;
  host::Gpu gpu;
  check_status(host::gpu_of(stream, &gpu));
  const std::lock_guard guard(lock);
  const auto known = cards.find(gpu.context_id);
  if (known != cards.end()) return known->second;
  return cards.emplace(gpu.context_id, ask(gpu, stream)).first->second;
}

}  // namespace speedtrap::api::gpu
