"""What attention should give, and what PyTorch's unfused form makes of it.

A long call is worked out for some of its queries, in every head.
"""

from collections.abc import Iterator
from dataclasses import replace

import torch
from torch import Tensor

from speedtrap.core.op import Reference
from speedtrap.ops.attention import plain
from speedtrap.ops.attention.call import Call, batch_as_packed
from speedtrap.ops.inputs import spread

_WHOLE_SCORES = {"cpu": 1 << 24, "cuda": 1 << 28}
_AT_ONCE = 1 << 26


def _picked_queries(call: Call[Tensor]) -> Tensor | None:
    batch, heads, queries, _ = call.q.shape
    room = _WHOLE_SCORES[call.q.device.type] // max(batch * heads * call.k.shape[2], 1)
    if queries <= max(room, 64) and call.q.numel() <= _AT_ONCE:
        return None
    room = min(room, _AT_ONCE // (call.q.numel() // queries))
    return spread(queries, max(room, 16), call.q.device)


def _parts(
    call: Call[Tensor], picked: Tensor | None
) -> Iterator[tuple[tuple[slice, slice], Call[Tensor], plain.Visible]]:
    """Each is some batch items, or some heads of one, with their place in the result."""
    visible, q = plain.visible_keys(call), call.q
    if picked is not None:
        visible, q = visible.of_queries(picked), q[:, :, picked]
    batch, key_heads, keys, size = call.k.shape
    group = q.shape[1] // key_heads
    fitting = max(_AT_ONCE // max(group * keys * max(q.shape[2], size), 1), 1)
    items_at_once = max(fitting // key_heads, 1)
    for first in range(0, batch, items_at_once):
        items = slice(first, first + items_at_once)
        its = plain.Visible(*(x.expand(batch, -1)[items] for x in visible))
        for head in range(0, key_heads, fitting):
            place = items, slice(head * group, (head + fitting) * group)
            k, v = (its.cleared(x[items, head : head + fitting]) for x in (call.k, call.v))
            yield place, replace(call, q=q[place], k=k, v=v), its


def attention_reference(call: Call[Tensor]) -> Reference:
    """An element's scale is the size of the terms in its sum."""
    call = plain.unpaged(call)
    picked = _picked_queries(call)
    batch, heads, queries, size = call.q.shape
    shape = (batch, heads, queries if picked is None else len(picked), size)
    value, scale = (call.q.new_zeros(shape, dtype=torch.float64) for _ in range(2))
    for place, its, visible in _parts(call, picked) if value.numel() else ():
        q, k, v = its.q.double(), its.k.double(), its.v.double()[:, :, None]
        weights = plain.weights_of(replace(its, q=q, k=k), visible).weights
        value[place] = (weights @ v).flatten(1, 2)
        scale[place] = (weights.square_() @ v.square()).sqrt_().flatten(1, 2)
    reduction = call.k.shape[2] + size * size
    if call.q_offsets is None:
        sample = None if picked is None else lambda out: out[:, :, picked]
        return Reference(value, scale, reduction, sample=sample)
    sample = None if picked is None else lambda out: out[picked]
    return Reference(batch_as_packed(value), batch_as_packed(scale), reduction, sample=sample)


def unfused(call: Call[Tensor]) -> Tensor:
    """With scores and weights rounded to the inputs' dtype. Only the queries that the reference has
    are filled in."""
    call = plain.unpaged(call)
    picked, out = _picked_queries(call), torch.zeros_like(call.q)
    for place, its, visible in _parts(call, picked) if out.numel() else ():
        weights = plain.weights_of(its, visible, score_dtype=out.dtype).weights.to(out.dtype)
        found = (weights.float() @ its.v.float()[:, :, None]).flatten(1, 2).to(out.dtype)
        out[place][:, :, slice(None) if picked is None else picked] = found
    return out
