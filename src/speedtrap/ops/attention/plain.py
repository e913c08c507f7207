"""Attention in plain PyTorch: the last resort, the baseline and, in float64, the reference."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from speedtrap.core.errors import UsageError
from speedtrap.ops.attention.call import Call
from speedtrap.torch_internals import assert_on_device

_MOST_SCORES = 1 << 26
"""Held at once. Longer calls go through their queries in parts."""


class Visible(NamedTuple):
    """Each query sees the keys from `low` up to `high`. Both are (batch or 1, queries)."""

    low: Tensor
    high: Tensor
    counts: Tensor
    """(batch or 1, keys): whether a key counts at all."""

    def of_queries(self, part: slice | Tensor) -> "Visible":
        return Visible(self.low[:, part], self.high[:, part], self.counts)

    def mask(self) -> Tensor:
        keys = torch.arange(self.counts.shape[1], device=self.low.device)
        return (keys >= self.low[:, None, :, None]) & (keys < self.high[:, None, :, None])

    def cleared(self, keys_or_values: Tensor) -> Tensor:
        """With zeros where keys do not count, since a weight of 0 would not cancel a NaN."""
        return keys_or_values.where(self.counts[:, None, :, None], 0)


def _require(holds: Tensor, message: str) -> None:
    if holds.is_cuda or torch.compiler.is_compiling():
        assert_on_device(holds.all(), message)
    elif not holds.all():
        raise UsageError(message)


def _are_spans(begin: Tensor | int, end: Tensor, rows: int) -> Tensor:
    return (end >= begin) & (end <= rows) & (begin >= 0)


def check_bounds(call: Call[Tensor]) -> None:
    """An error on the CPU, and a device-side assertion on a GPU."""
    queries, keys = call.q.shape[2], call.k.shape[2]
    for name, offsets, rows in (("q", call.q_offsets, queries), ("k", call.k_offsets, keys)):
        if offsets is not None:
            message = f"{name}_offsets must not fall, or pass the number of tokens in {name}"
            _require(_are_spans(offsets[:-1], offsets[1:], rows), message)
    if call.key_range is not None:
        message = "key_range must have 0 <= first <= end <= the number of keys"
        _require(_are_spans(call.key_range[:, 0], call.key_range[:, 1], keys), message)
    if (table := call.page_table) is not None and (lengths := call.key_lengths) is not None:
        message = "a key length is negative, or more than its pages hold"
        _require(_are_spans(0, lengths, table.shape[1] * keys), message)
        unused = torch.arange(table.shape[1], device=table.device) * keys >= lengths[:, None]
        exists = (table >= 0) & (table < call.k.shape[0])
        _require(unused | exists, "page_table names a page that does not exist")


def visible_keys(call: Call[Tensor]) -> Visible:
    queries, keys, device = call.q.shape[2], call.k.shape[2], call.q.device
    query, key = (torch.arange(it, device=device)[None] for it in (queries, keys))
    if call.q_offsets is not None and call.k_offsets is not None:
        q_offsets, k_offsets = call.q_offsets.long().contiguous(), call.k_offsets.long()
        following = torch.searchsorted(q_offsets, query, right=True)
        last = len(q_offsets) - 1
        # A query outside all sequences gets a range that is empty.
        begin, end = k_offsets[(following - 1).clamp(min=0)], k_offsets[following.clamp(max=last)]
        place = query + end - q_offsets[following.clamp(max=last)]
        counts = (key >= k_offsets[0]) & (key < k_offsets[-1])
    else:
        begin, end = query.new_zeros(1, 1), query.new_full((1, 1), keys)
        if call.key_range is not None:
            begin, end = call.key_range.long().split(1, 1)
        place, counts = query + end - queries, (key >= begin) & (key < end)
    before, after = call.options.reach(queries + keys)
    return Visible((place - before).maximum(begin), (place + after + 1).minimum(end), counts)


def unpaged(call: Call[Tensor]) -> Call[Tensor]:
    """The same call with each sequence's pages gathered, if it has any."""
    if (table := call.page_table) is None or call.key_lengths is None:
        return call
    pages, lengths = call.k.shape[0], call.key_lengths
    table = table.clamp(0, pages - 1) if pages else table[:, :0]
    k, v = (x[table].transpose(1, 2).flatten(2, 3) for x in (call.k, call.v))
    return Call(call.q, k, v, call.options, torch.stack([lengths * 0, lengths], 1))


def _grouped(x: Tensor, key_heads: int) -> Tensor:
    """(batch, key_heads, group, rows, size), in fp32 or wider."""
    wide = x.to(torch.promote_types(x.dtype, torch.float32))
    return torch.unflatten(wide, 1, (key_heads, x.shape[1] // max(key_heads, 1)))


def _rounded(x: Tensor, dtype: torch.dtype | None) -> Tensor:
    return x.to(dtype).to(x.dtype) if dtype else x


class Weights(NamedTuple):
    weights: Tensor
    scores: Tensor
    """Masked. A query that sees no key has zeros."""
    sees_none: Tensor
    slope: Tensor | float
    """Of a score with respect to its q . k."""


def weights_of(
    call: Call[Tensor], visible: Visible, score_dtype: torch.dtype | None = None
) -> Weights:
    """For the queries that `call.q` and `visible` have, grouped as `_grouped` does."""
    key_heads, cap = call.k.shape[1], call.options.softcap
    slope: Tensor | float = call.options.scale_for(call.q.shape[3])
    scores = _grouped(call.q, key_heads) @ _grouped(call.k, key_heads).mT * slope
    scores = _rounded(scores, score_dtype)
    if cap is not None:
        tanh = (scores / cap).tanh()
        scores, slope = _rounded(tanh * cap, score_dtype), (1 - tanh * tanh) * slope
    sees_none = (visible.low >= visible.high)[:, None, None, :, None]
    hidden = scores.new_full((), -math.inf).where(~sees_none, 0)
    scores = scores.where(visible.mask()[:, None], hidden)
    return Weights(scores.softmax(-1).where(~sees_none, 0), scores, sees_none, slope)


def _in_parts(
    call: Call[Tensor], score_dtype: torch.dtype | None = None
) -> Iterator[tuple[slice, Call[Tensor], Weights]]:
    visible = visible_keys(call)
    call = replace(call, k=visible.cleared(call.k), v=visible.cleared(call.v))
    batch, heads, queries, _ = call.q.shape
    step = max(_MOST_SCORES // max(batch * heads * call.k.shape[2], 1), 16)
    for first in range(0, max(queries, 1), step):
        part = slice(first, first + step)
        its_visible = visible.of_queries(part)
        seeing = (its_visible.low < its_visible.high)[:, None, :, None]
        its_call = replace(call, q=call.q[:, :, part].where(seeing, 0))
        yield part, its_call, weights_of(its_call, its_visible, score_dtype)


def with_lse(call: Call[Tensor]) -> tuple[Tensor, Tensor]:
    """The result, and the log of each query's sum of exponentials."""
    outs, lses = [], []
    for _, its, found in _in_parts(call):
        outs.append((found.weights @ _grouped(its.v, its.v.shape[1])).flatten(1, 2).to(its.q.dtype))
        lse = found.scores.logsumexp(-1).masked_fill(found.sees_none[..., 0], -math.inf)
        lses.append(lse.flatten(1, 2))
    return torch.cat(outs, 2), torch.cat(lses, 2)


def gradients(
    call: Call[Tensor], grad: Tensor, rounds: bool = False
) -> tuple[Tensor, Tensor, Tensor]:
    """Of q, k and v. With `rounds`, all that a fused or an unfused kernel keeps in the inputs'
    dtype is rounded to it: scores, weights, the output, their gradients, and each query head's
    share of the gradients of k and v."""
    key_heads, dtype = call.k.shape[1], call.q.dtype
    kept = partial(_rounded, dtype=dtype if rounds else None)

    def by_head(shares: Tensor) -> Tensor:
        return shares if rounds else shares.sum(2, keepdim=True)

    of_q, of_k = [], torch.zeros_like(_grouped(call.k, key_heads))
    of_v = of_k
    for part, its, (weights, _, sees_none, slope) in _in_parts(call, dtype if rounds else None):
        q, k, v, of_out = (_grouped(x, key_heads) for x in (its.q, its.k, its.v, grad[:, :, part]))
        of_out = of_out.where(~sees_none, 0)
        weights, of_weights = kept(weights), kept(of_out @ v.mT)
        terms = kept(weights @ v) * of_out if rounds else weights * of_weights
        of_products = kept(weights * (of_weights - terms.sum(-1, keepdim=True))) * slope
        of_q.append((of_products @ k).flatten(1, 2).to(dtype))
        of_k, of_v = of_k + by_head(of_products.mT @ q), of_v + by_head(weights.mT @ of_out)
    return torch.cat(of_q, 2), kept(of_k).sum(2).to(dtype), kept(of_v).sum(2).to(dtype)


class _InParts(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, call: Call[Tensor], rounds: bool, *qkv: Tensor) -> Tensor:
        ctx.call, ctx.rounds = call, rounds
        return torch.full_like(call.q, math.nan)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        return None, None, *gradients(ctx.call, grad, ctx.rounds)


def for_gradients(call: Call[Tensor], rounds: bool = False) -> Tensor:
    """NaNs that have the result's gradients, and keep no weights for them. Working the result out
    would take half as long again. `rounds` is that of `gradients`."""
    call = unpaged(call)
    out: Tensor = _InParts.apply(call, rounds, call.q, call.k, call.v)  # type: ignore[no-untyped-call]
    return out


def attend(call: Call[Tensor]) -> Tensor:
    """By PyTorch's fused kernels, unless they cannot express the call."""
    call = unpaged(call)
    q, k, v, (causal, scale, window, softcap) = call.q, call.k, call.v, call.options
    if (
        softcap is not None
        or q.numel() == 0
        or k.numel() == 0
        or (scale is not None and scale <= 0)
    ):
        return with_lse(call)[0]
    grouped, queries, keys = bool(q.shape[1] != k.shape[1]), q.shape[2], k.shape[2]
    if not call.has_bounds and window is None and (not causal or queries in (1, keys)):
        causal = bool(causal and queries > 1)
        return scaled_dot_product_attention(
            q, k, v, None, 0, causal, scale=scale, enable_gqa=grouped
        )
    visible = visible_keys(call)
    k, v, sees_none = visible.cleared(k), visible.cleared(v), visible.low >= visible.high
    mask = visible.mask() | (sees_none := sees_none[:, None, :, None])
    q = q.masked_fill(sees_none, 0)
    out = scaled_dot_product_attention(q, k, v, mask, scale=scale, enable_gqa=grouped)
    return out.masked_fill(sees_none, 0)
