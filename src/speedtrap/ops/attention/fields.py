"""Fills `AttentionArgs` of args.h from a call."""

from typing import Any

import torch

from speedtrap.core.errors import Unsupported
from speedtrap.library.steps import Steps
from speedtrap.library.tensor_spec import TensorSpec
from speedtrap.ops.attention.call import Call

_MOST_ROWS = 1 << 29
"""So that sums of a few places along the queries and keys fit in 32 bits."""


def heads_fields(x: TensorSpec) -> dict[str, Any]:
    """A `Heads`. The stride of a dimension of one may be anything, so it is not passed on."""
    batch, head, row = (
        it if size > 1 else 8 for size, it in zip(x.shape[:3], x.strides, strict=False)
    )
    return {"data": x, "batch_stride": batch, "head_stride": head, "row_stride": row}


def aligned(steps: Steps, x: TensorSpec) -> TensorSpec:
    """x itself, unless its rows are not contiguous or do not start at multiples of 16 bytes."""
    outer = [it for size, it in zip(x.shape[:3], x.strides, strict=False) if size > 1]
    starts = [x.data_ptr(), *(it * x.element_size() for it in outer)]
    if x.strides[3] == 1 and not any(it % 16 for it in starts):
        return x
    return steps.copy(steps.empty(x.shape, x.dtype), x)


def _integers(x: TensorSpec | None) -> dict[str, Any]:
    if x is None:
        return {}
    strides = dict(zip(("row_stride", "col_stride"), x.strides, strict=False))
    return {"data": x, **strides, "are_64_bit": x.dtype == torch.int64}


def call_fields(
    steps: Steps, call: Call[TensorSpec], out: TensorSpec, lse: TensorSpec | None = None
) -> dict[str, Any]:
    (batch, heads, queries, size), (pages, key_heads, keys, _) = call.q.shape, call.k.shape
    paging = {}
    if call.page_table is not None:
        paging, keys = {"pages": pages, "page_size": keys}, keys * call.page_table.shape[1]
    if size % 8:
        raise Unsupported(f"the head size is {size}, which is no multiple of 8")
    if max(queries + keys, batch * heads, pages) >= _MOST_ROWS:
        raise Unsupported(f"it takes fewer than {_MOST_ROWS} tokens, heads and pages")
    before, after = call.options.reach(queries + keys)
    tensors = {"q": call.q, "k": call.k, "v": call.v, "out": out}
    indices = ("key_range", "q_offsets", "k_offsets", "page_table", "key_lengths")
    return {
        **{name: heads_fields(aligned(steps, x)) for name, x in tensors.items()},
        **{name: _integers(getattr(call, name)) for name in indices},
        "batch": batch,
        "heads": heads,
        "key_heads": key_heads,
        "queries": queries,
        "keys": keys,
        "size": size,
        "before": before,
        "after": after,
        **paging,
        "scale": call.options.scale_for(size),
        "softcap": call.options.softcap,
        "dtype": out.dtype,
        "lse": lse,
        "sequences": 0 if call.q_offsets is None else call.q_offsets.shape[0] - 1,
    }
