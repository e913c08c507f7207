"""Prepares the launches of the Hopper attention kernels."""

import math
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from speedtrap.core.dtypes import dtype_name
from speedtrap.core.errors import Unsupported
from speedtrap.library.steps import Steps
from speedtrap.library.tensor_spec import TensorSpec
from speedtrap.ops.attention.call import Call
from speedtrap.ops.attention.cuda import builds
from speedtrap.ops.attention.cuda.builds import Kind
from speedtrap.ops.attention.fields import aligned, call_fields, heads_fields
from speedtrap.toolchains.structs import read_struct

_HEADER = Path(__file__).with_name("params.h")
_COUNTER_BYTES, _DECODE_ROWS = 16, 16
"""As in that header."""


def _kind(call: Call[TensorSpec]) -> Kind:
    size = call.q.shape[3]
    if size > builds.SIZES[-1]:
        raise Unsupported(f"the head size is {size}, and the largest is {builds.SIZES[-1]}")
    if not call.options.scale_for(size) > 1e-30:
        raise Unsupported(f"the scale is {call.options.scale}, and must be positive")
    padded = next(it for it in builds.SIZES if it >= size)
    return Kind(dtype_name(call.q.dtype), padded, call.options.softcap is not None)


def _multiprocessors(steps: Steps) -> int:
    """Those of the whole card, even under a green context: this only guides choices."""
    if steps.device.type != "cuda":
        return 132
    count: int = torch.cuda.get_device_properties(steps.device).multi_processor_count
    return count


def _splits_keys(steps: Steps, call: Call[TensorSpec]) -> bool:
    """Whether decode.cu serves the call better: tiles of 128 queries would be mostly empty, or too
    few for the card."""
    if call.page_table is not None or call.q_offsets is not None:
        return call.page_table is not None
    batch, heads, queries, _ = call.q.shape
    is_narrow = 4 * batch * heads <= _multiprocessors(steps) and call.k.shape[2] >= 2048
    return queries <= 16 or (queries <= 64 and is_narrow)


def _forward_tiling(steps: Steps, kind: Kind, fields: dict[str, Any]) -> builds.Forward:
    """Packed sequences are taken to be equally long."""
    sequences = fields["sequences"] or 1
    queries, keys = (-(-fields[it] // sequences) for it in ("queries", "keys"))
    seen = min(keys, fields["before"] + fields["after"] + 1)
    heads = sequences * fields["batch"] * fields["heads"]
    masked = fields["after"] < fields["queries"]
    return builds.forward_tiling(kind, heads, queries, seen, masked, _multiprocessors(steps))


def _heads_as_queries(
    call: Call[TensorSpec], out: TensorSpec
) -> tuple[Call[TensorSpec], TensorSpec]:
    """A lone query that sees every key: the heads that share a key head become the rows of one
    tile of forward.cu, which then reads the keys once. Any other call stays as it is."""
    (batch, heads, queries, size), (_, key_heads, keys, _) = call.q.shape, call.k.shape
    keys *= 1 if call.page_table is None else call.page_table.shape[1]
    if queries > 1 or call.q_offsets is not None or (call.options.window or keys) < keys:
        return call, out
    group = heads // key_heads

    def regrouped(x: TensorSpec) -> TensorSpec:
        item, head, _, col = x.strides
        shape, strides = (batch, key_heads, group, size), (item, group * head, head, col)
        return replace(x, shape=shape, strides=strides)

    options = call.options._replace(causal=False, window=None)
    return replace(call, q=regrouped(call.q), options=options), regrouped(out)


def prepare_forward(
    steps: Steps, call: Call[TensorSpec], out: TensorSpec, lse: TensorSpec | None = None
) -> None:
    if call.has_no_pairs:
        steps.zero(out)
        if lse:
            steps.call(Tensor.fill_, lse, -math.inf)
        return
    # decode.cu sums in another order than forward.cu, and in one that depends on the batch.
    invariant, paged = steps.batch_invariant, call.page_table is not None
    if invariant:
        call, out = _heads_as_queries(call, out)
    kind, fields = _kind(call), call_fields(steps, call, out, lse)
    if not invariant and _splits_keys(steps, call):
        tiling: Any = builds.decode_tiling(kind, paged)
        most = 2 * _multiprocessors(steps)
        partials = steps.empty([most, _DECODE_ROWS, fields["size"] + 4], torch.float32)
        steps.run(
            tiling.cubin(kind, paged),
            read_struct(_HEADER, "DecodeArgs"),
            call=fields,
            partials=partials,
            most_partials=most,
        )
    else:
        tiling = (
            builds.invariant_tiling(kind) if invariant else _forward_tiling(steps, kind, fields)
        )
        counter = steps.empty([_COUNTER_BYTES], torch.uint8)
        steps.run(
            tiling.cubin(kind, paged),
            read_struct(_HEADER, "ForwardArgs"),
            call=fields,
            counter=counter,
        )
    steps.notes.append(tiling)
    # A longer or shorter call of the same model then waits for no compiler.
    steps.ahead[
        f"attention at head size {kind.size} in {kind.dtype}{' with a cap' * kind.capped}"
    ] = partial(builds.builds_like, kind, paged)


def _head_splits(steps: Steps, call: Call[TensorSpec], masked: bool) -> int:
    """A block sums dk and dv over all the query heads that share its keys, unless that leaves too
    few jobs to keep the card busy to the end."""
    batch, key_heads, keys, _ = call.k.shape
    group, jobs = call.q.shape[1] // key_heads, batch * key_heads * -(-keys // 128)
    wanted = _multiprocessors(steps) * (1.9 if masked else 0.9)
    return next((it for it in range(1, group) if group % it == 0 and it * jobs >= wanted), group)


def _sum_heads(total: Tensor, parts: Tensor) -> None:
    torch.sum(parts.unflatten(1, (total.shape[1], -1)), 2, out=total)


def prepare_backward(
    steps: Steps,
    call: Call[TensorSpec],
    deterministic: bool,
    grad: TensorSpec,
    out: TensorSpec,
    lse: TensorSpec,
    *results: TensorSpec,
) -> None:
    if call.has_no_pairs:
        for x in results:
            steps.zero(x)
        return
    kind, fields = _kind(call), call_fields(steps, call, out, steps.contiguous(lse))
    passes = builds.backward_passes(kind, deterministic)
    (batch, heads, queries, size), (_, key_heads, keys, _) = call.q.shape, call.k.shape
    splits = _head_splits(steps, call, fields["after"] < queries)
    dq, *of_keys = results
    split_shape = (batch, key_heads * splits, keys, size)
    dk, dv = of_keys if splits == 1 else [steps.empty(split_shape, dq.dtype) for _ in of_keys]
    tensors = {"grad": aligned(steps, grad), "dq": dq, "dk": dk, "dv": dv}
    counter, block_rows = steps.empty([_COUNTER_BYTES], torch.uint8), 0
    for tiling in passes:
        # A pass that keeps keys streams the statistics in blocks of its own size.
        if is_first := tiling.gradients != "q" and tiling.block != block_rows:
            block_rows, sequences = tiling.block, fields["sequences"]
            blocks = queries // block_rows + sequences if sequences else -(-queries // block_rows)
            rows = batch * heads * blocks * block_rows
            statistics = steps.empty([2, rows], torch.float32)
        adds_to_dq = tiling.gradients == "qkv"
        steps.run(
            tiling.cubin(kind),
            read_struct(_HEADER, "BackwardArgs"),
            call=fields,
            **{name: heads_fields(x) for name, x in tensors.items()},
            head_splits=splits,
            block_rows=block_rows,
            blocks=blocks,
            statistics=statistics,
            dq_sums=steps.empty([rows, kind.size], torch.float32) if adds_to_dq else None,
            counter=counter,
            is_first=is_first,
        )
    if splits > 1:
        for total, parts in zip(of_keys, (dk, dv), strict=True):
            steps.call(_sum_heads, total, parts)
