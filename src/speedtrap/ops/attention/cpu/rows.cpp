// One query at a time, with an online softmax. It serves all three attention ops, and is the C++
// API's kernel for the CPU. It is plain, not fast. The caller has checked the bounds.
#include <cmath>
#include <vector>

#include "native/cpu/element.h"
#include "native/cpu/parallel.h"
#include "ops/attention/sequence.h"

namespace speedtrap::flash {
namespace {

template <class T>
const T* key_or_value(const AttentionArgs& a, const Heads& x, int batch, int head, int key) {
  if (!a.page_table.data) return row_of<T>(x, batch, head, key);
  return row_of<T>(x, read(a.page_table, batch, key / a.page_size), head, key % a.page_size);
}

// The keys that a query sees.
Span visible_keys(const AttentionArgs& a, int batch, int query) {
  int sequence = 0;
  while (sequence + 1 < a.sequences && read(a.q_offsets, sequence + 1) <= query) ++sequence;
  const Span queries = queries_of(a, sequence), keys = cached_keys_of(a, sequence + batch);
  query -= queries.begin;
  if (query < 0 || query >= queries.length) return {0, 0};
  const int place = query + keys.length - queries.length;
  const Span seen = span_of(place - a.before, place + a.after + 1, keys.length);
  return {keys.begin + seen.begin, seen.length};
}

template <class T>
void attend(const AttentionArgs& a, int batch, int head, int query) {
  const T* const given = row_of<T>(a.q, batch, head, query);
  std::vector<float> q(a.size), sums(a.size);
  for (int i = 0; i < a.size; ++i) q[i] = float(given[i]);
  const int key_head = head / (a.heads / a.key_heads);
  const Span keys = visible_keys(a, batch, query);
  float largest = -INFINITY;
  double total = 0;
  for (int key = keys.begin; key < keys.begin + keys.length; ++key) {
    const T* const k = key_or_value<T>(a, a.k, batch, key_head, key);
    const T* const v = key_or_value<T>(a, a.v, batch, key_head, key);
    float score = 0;
#pragma omp simd reduction(+ : score)
    for (int i = 0; i < a.size; ++i) score += q[i] * float(k[i]);
    score = a.softcap ? a.softcap * std::tanh(score * a.scale / a.softcap) : score * a.scale;
    if (score > largest) {
      const float factor = std::exp(largest - score);
      for (float& sum : sums) sum *= factor;
      total *= factor, largest = score;
    }
    const float weight = score == -INFINITY ? 0 : std::exp(score - largest);
    for (int i = 0; i < a.size; ++i) sums[i] += weight * float(v[i]);
    total += weight;
  }
  T* const out = row_of<T>(a.out, batch, head, query);
  for (int i = 0; i < a.size; ++i) out[i] = T(total == 0 ? 0.0f : float(sums[i] / total));
}

}  // namespace
}  // namespace speedtrap::flash

SPEEDTRAP_KERNEL(const speedtrap::AttentionArgs* args) {
  using namespace speedtrap;
  const AttentionArgs& a = *args;
  return cpu::with_element(a.dtype, [&](auto element) {
    const int64_t rows = int64_t{a.batch} * a.heads * a.queries;
    cpu::share_range(rows, int64_t{a.keys} * a.size, a.threads, [&](int64_t first, int64_t end) {
      for (int64_t row = first; row < end; ++row) {
        const int64_t head = row / a.queries;
        flash::attend<decltype(element)>(a, head / a.heads, head % a.heads, row % a.queries);
      }
    });
    return kOk;
  });
}
