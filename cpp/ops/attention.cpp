#include "speedtrap/attention.h"

#include <algorithm>
#include <cmath>

#include "cpp/arguments.h"
#include "cpp/attention.h"
#include "cpp/shapes.h"
#include "ops/attention/sequence.h"
#include "ops/packed_attention/args.h"
#include "ops/paged_attention/args.h"

extern "C" int speedtrap_attention_cpu(const speedtrap::AttentionArgs*);

namespace speedtrap::api {
namespace {

// A tensor, and which of its dimensions are its batch, heads and rows. -1 is a batch of one.
struct View {
  Named named;
  int batch = 0, head = 1, row = 2;

  int32_t size(int dim) const {
    const int64_t count = dim < 0 ? 1 : named.tensor->shape[dim];
    if (count >= 1 << 28) unsupported(std::string(named.name) + " has a dimension of 2^28 or more");
    return count;
  }

  Heads heads() const {
    const Tensor& x = *named.tensor;
    if (x.elements() && x.shape.back() > 1 && x.strides.back() != 1)
      unsupported(std::string(named.name) + " must have contiguous rows");
    const auto stride = [&](int dim) { return size(dim) > 1 ? x.strides[dim] : 8; };
    return {x.data, stride(batch), stride(head), stride(row)};
  }
};

Integers integers(const Tensor& x) {
  return {x.data, x.strides[0], x.strides.back(), true};
}

AttentionArgs args_of(View q, View k, View v, View out, const Options& options) {
  AttentionArgs a{q.heads(), k.heads(), v.heads(), out.heads()};
  a.batch = q.size(q.batch), a.heads = q.size(q.head), a.queries = q.size(q.row);
  a.key_heads = k.size(k.head), a.keys = k.size(k.row), a.size = q.size(q.named.tensor->shape.size() - 1);
  if (a.heads && (!a.key_heads || a.heads % a.key_heads))
    invalid("q has " + std::to_string(a.heads) + " heads, which is no multiple of " +
            std::string(k.named.name) + "'s " + std::to_string(a.key_heads));
  a.dtype = dtype_code(q.named.tensor->dtype), a.threads = thread_count(options), a.stream = options.stream;
  return a;
}

void check_bounds(const AttentionArgs& a) {
  using namespace flash;
  for (int i = 0; i < a.sequences; ++i)
    if (!is_span(a.q_offsets, i, a.queries) || !is_span(a.k_offsets, i, a.keys))
      invalid("offsets must not fall, or pass the number of tokens");
  for (int i = 0; i < a.batch; ++i) {
    if (a.key_range.data && !is_span(read(a.key_range, i, 0), read(a.key_range, i, 1), a.keys))
      invalid("key_range must have 0 <= first <= end <= the number of keys");
    if (!a.key_lengths.data) continue;
    const int64_t length = read(a.key_lengths, i);
    if (!is_span(0, length, a.keys)) invalid("a key length is negative, or more than its pages hold");
    for (int place = 0; int64_t{place} * a.page_size < length; ++place)
      if (!is_span(0, read(a.page_table, i, place), a.pages - 1))
        invalid("page_table names a page that does not exist");
  }
}

void run(AttentionArgs a, const AttentionOptions& how, const Tensor& out) {
  if (how.window && *how.window < 1) invalid("window must be one or more");
  if (how.softcap && !(*how.softcap > 0 && std::isfinite(*how.softcap))) invalid("softcap must be a positive number");
  if (how.scale && !std::isfinite(*how.scale)) invalid("scale must be a finite number");
  const int64_t unlimited = a.queries + a.keys;
  a.before = how.window ? std::min(*how.window - 1, unlimited) : unlimited;
  a.after = how.causal ? 0 : a.before;
  a.scale = how.scale.value_or(1 / std::sqrt(double(a.size))), a.softcap = how.softcap.value_or(0);
  if (!out.elements()) return;
  if constexpr (kWithCuda)
    if (out.device == Device::cuda) return gpu::attend(a);
  check_bounds(a);
  check_status(speedtrap_attention_cpu(&a));
}

}  // namespace
}  // namespace speedtrap::api

void speedtrap::v1::attention(const Tensor& q, const Tensor& k, const Tensor& v,
                              const std::optional<Tensor>& key_range, const Tensor& out,
                              const AttentionOptions& how, const Options& options) {
  using namespace api;
  check_call(kAttentionShapes, {&q, &k, &v, key_range ? &*key_range : nullptr, &out});
  AttentionArgs a = args_of({{"q", &q}}, {{"k", &k}}, {{"v", &v}}, {{"out", &out}}, options);
  if (key_range) check_shape({"key_range", &*key_range}, {a.batch, 2}), a.key_range = integers(*key_range);
  run(a, how, out);
}

void speedtrap::v1::packed_attention(const Tensor& q, const Tensor& k, const Tensor& v,
                                     const Tensor& q_offsets, const Tensor& k_offsets,
                                     const Tensor& out, const AttentionOptions& how,
                                     const Options& options) {
  using namespace api;
  check_call(kPackedAttentionShapes, {&q, &k, &v, &q_offsets, &k_offsets, &out});
  if (!q_offsets.elements()) invalid("q_offsets is empty, but must have one more entry than there are sequences");
  const auto view = [](const char* name, const Tensor& x) { return View{{name, &x}, -1, 1, 0}; };
  AttentionArgs a = args_of(view("q", q), view("k", k), view("v", v), view("out", out), options);
  a.sequences = view("q_offsets", q_offsets).size(0) - 1;
  if (a.sequences)
    a.q_offsets = integers(q_offsets), a.k_offsets = integers(k_offsets);
  else
    a.keys = 0;
  run(a, how, out);
}

void speedtrap::v1::paged_attention(const Tensor& q, const Tensor& k_pages, const Tensor& v_pages,
                                    const Tensor& page_table, const Tensor& key_lengths,
                                    const Tensor& out, const AttentionOptions& how,
                                    const Options& options) {
  using namespace api;
  check_call(kPagedAttentionShapes, {&q, &k_pages, &v_pages, &page_table, &key_lengths, &out});
  const View k{{"k_pages", &k_pages}, 0, 2, 1}, v{{"v_pages", &v_pages}, 0, 2, 1};
  AttentionArgs a = args_of({{"q", &q}}, k, v, {{"out", &out}}, options);
  a.pages = k.size(0), a.page_size = a.keys;
  const int64_t keys = a.pages ? a.page_size * page_table.shape[1] : 0;
  if (keys >= 1 << 28) unsupported("a row of page_table has room for 2^28 keys or more");
  a.keys = keys, a.page_table = integers(page_table), a.key_lengths = integers(key_lengths);
  run(a, how, out);
}
