# mypy: allow-untyped-defs, allow-incomplete-defs
"""A program for each tile of queries, with an online softmax. Only blocks on an edge are masked."""

import math
from functools import partial
from typing import Any

import triton
import triton.language as tl

from speedtrap.core.errors import Unsupported
from speedtrap.library.prepared import PreparedKernel
from speedtrap.library.steps import Steps
from speedtrap.ops.attention.fields import aligned
from speedtrap.ops.attention.op import OP
from speedtrap.toolchains.triton import TritonUnit


@triton.jit
def _add_blocks(
    output, largest, total, q, k, v, k_stride, v_stride, low, high, start, end, keys, scale,
    SIZE: tl.constexpr, COLS: tl.constexpr, KEYS: tl.constexpr, MASKED: tl.constexpr,
):  # fmt: skip
    col = tl.arange(0, COLS)[None, :]
    for first in range(start, end, KEYS):
        key = first + tl.arange(0, KEYS)
        row, exists = key.to(tl.int64)[:, None], col < SIZE
        if MASKED:
            exists &= row < keys
        scores = tl.dot(q, tl.load(k + row * k_stride + col, exists, 0).T)
        if MASKED:
            seen = (key[None, :] >= low[:, None]) & (key[None, :] < high[:, None])
            scores = tl.where(seen, scores, -float("inf"))
        raised = tl.maximum(largest, tl.max(scores, 1) * scale)
        offset = tl.where(raised == -float("inf"), 0, raised)  # No key so far.
        weights, factor = tl.exp2(scores * scale - offset[:, None]), tl.exp2(largest - offset)
        largest, total = raised, total * factor + tl.sum(weights, 1)
        values = tl.load(v + row * v_stride + col, exists, 0)
        output = tl.dot(weights.to(q.dtype), values, output * factor[:, None])
    return output, largest, total


@triton.jit(do_not_specialize=["heads", "group", "queries", "keys", "before", "after"])
def flash_attention(
    q, k, v, out,
    q_batch, q_head, q_row, k_batch, k_head, k_row, v_batch, v_head, v_row,
    out_batch, out_head, out_row, heads, group, queries, keys, before, after, scale,
    SIZE: tl.constexpr, COLS: tl.constexpr, QUERIES: tl.constexpr, KEYS: tl.constexpr,
):  # fmt: skip
    tiles = tl.cdiv(queries, QUERIES)
    first = (tiles - 1 - tl.program_id(0) % tiles) * QUERIES  # Under a causal mask, the longest.
    head = (tl.program_id(0) // tiles).to(tl.int64)
    batch, head = head // heads, head % heads
    k += batch * k_batch + head // group * k_head
    v += batch * v_batch + head // group * v_head
    query, col = first + tl.arange(0, QUERIES), tl.arange(0, COLS)[None, :]
    row = query.to(tl.int64)[:, None]
    exists = (row < queries) & (col < SIZE)
    q = tl.load(q + batch * q_batch + head * q_head + row * q_row + col, exists, 0)

    shift = keys - queries
    low, high = query + shift - before, tl.minimum(query + shift + after + 1, keys)
    start = tl.maximum(first + shift - before, 0) // KEYS * KEYS
    end = tl.maximum(tl.minimum(first + QUERIES + shift + after, keys), start)
    # Every query of the tile sees the blocks between these two.
    clear = tl.cdiv(tl.maximum(first + QUERIES - 1 + shift - before, 0), KEYS) * KEYS
    edge = tl.maximum(tl.minimum(first + shift + after + 1, keys), 0) // KEYS * KEYS
    clear = tl.minimum(clear, end)
    edge = tl.maximum(edge, clear)

    output, total = tl.zeros((QUERIES, COLS), tl.float32), tl.zeros((QUERIES,), tl.float32)
    largest = tl.full((QUERIES,), -float("inf"), tl.float32)
    for part in tl.static_range(3):
        output, largest, total = _add_blocks(
            output, largest, total, q, k, v, k_row, v_row, low, high,
            start if part == 0 else clear if part == 1 else edge,
            clear if part == 0 else edge if part == 1 else end,
            keys, scale, SIZE, COLS, KEYS, part != 1,
        )  # fmt: skip
    output *= tl.where(total == 0, 0, 1 / total)[:, None]
    tl.store(out + batch * out_batch + head * out_head + row * out_row + col, output, exists)


def _settings(size: int) -> tuple[dict[str, int], dict[str, int]]:
    """The constants, and the compiler's options."""
    cols = max(triton.next_power_of_2(size), 16)
    constants = {"SIZE": size, "COLS": cols, "QUERIES": 128, "KEYS": 128 if cols == 128 else 64}
    return constants, {"num_warps": 8, "num_stages": 2 if cols == 256 else 3}


def _prepare(steps: Steps, *operands: Any) -> None:
    call, out = OP.as_call(*operands[:-1]), operands[-1]
    (batch, heads, queries, size), (_, key_heads, keys, _) = call.q.shape, call.k.shape
    scale = call.options.scale_for(size)
    if size > 256 or queries + keys >= 1 << 29 or scale <= 0:
        raise Unsupported("it takes head sizes up to 256, and a positive scale")
    if call.has_bounds or call.options.softcap:
        raise Unsupported("it takes no key_range or softcap")
    if call.has_no_pairs:
        return steps.zero(out)
    tensors = [*(aligned(steps, x) for x in (call.q, call.k, call.v)), out]
    constants, options = _settings(size)
    grid = (batch * heads * triton.cdiv(queries, constants["QUERIES"]),)
    steps.call(
        partial(flash_attention[grid], **constants, **options),
        *tensors,
        *(stride for x in tensors for stride in x.strides[:3]),
        *(heads, heads // key_heads, queries, keys, *call.options.reach(queries + keys)),
        scale / math.log(2),
    )


attention = PreparedKernel(OP, _prepare)


def units() -> list[TritonUnit]:
    types = {**dict.fromkeys(("q", "k", "v", "out"), "*bf16"), "scale": "fp32"}
    return [TritonUnit(flash_attention, types, *_settings(size)) for size in (64, 128)]
