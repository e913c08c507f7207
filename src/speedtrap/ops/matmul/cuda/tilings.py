"""The tilings that each kind of problem can run on. Each costs a build, so rare kinds get fewer.

`tune` searches them all. The planner leaves out those in `_FOR_TUNING`, which are then not built.
"""

import re
from functools import cache

from speedtrap.ops.matmul.cuda.problem import (
    GATED,
    LINEAR,
    NONE,
    SCALED,
    SIMT,
    SKINNY,
    Problem,
    Tiling,
)
from speedtrap.ops.matmul.layouts import COL, ROW

Tilings = tuple[Tiling, ...]

ORDERS = {
    NONE: [(ROW, COL), (ROW, ROW), (COL, ROW), (COL, COL)],
    LINEAR: [(ROW, COL), (ROW, ROW)],
    GATED: [(ROW, COL)],
    SCALED: [(ROW, COL)],
}
"""The orders of a and b that each kind of epilogue is built for."""


def _of(schedule: str, *sizes: str, swapped: bool = False) -> Tilings:
    """From sizes such as `128x256/2x1`: the tile, and the cluster if there is one."""
    tilings = []
    for size in sizes:
        m, n, down, across, *_ = *map(int, re.split("[x/]", size)), 1, 1
        consumers = 2 if schedule in (SKINNY, SIMT) else {64: 1, 192: 3}.get(m, 2)
        tilings.append(Tiling(schedule, m, n, down, across, consumers, swapped))
    return tuple(tilings)


_FEWEST = _of("deferred", "128x256/2x1") + _of("pingpong", "128x128")
_FEW = _FEWEST + _of("pingpong", "128x192/2x1") + _of("deferred", "64x128")
_SOME = _FEW + _of("deferred", "64x64")
_GATED = _FEWEST + _of("deferred", "64x128", "64x256")
_UNALIGNED = _SOME + _of("deferred", "128x208/2x1")
_MORE = (
    _SOME
    + _of("deferred", "128x224/2x1")
    + _of("pingpong", "128x128/2x1")
    + _of("plain", "192x192/2x1")
)
_NARROW = _of("deferred", "128x160", "128x96", "64x96/2x1")
_MOST = (
    _MORE
    + _of("deferred", "128x192", "128x192/2x2", "128x176/2x1", "128x128/2x2", "128x64")
    + _of("deferred", "64x128/2x2", "64x128/4x1", "64x64/2x1", "64x64/2x2")
    + _of("plain", "256x144/1x2", "192x192/1x2", "192x144/2x1", "192x128")
    + _of("deferred", "128x240/2x1", "128x208/2x1", "128x176/2x1", "128x144/2x1", swapped=True)
    + _of("deferred", "192x112/1x2", "128x160", "128x112", "128x96/2x2", swapped=True)
    + _of("plain", "256x160/1x2", "256x144/1x2", swapped=True)
)
# A row-major b loads best in widths of 64, so there the other sizes are left to swapped tilings.
_BY_ORDER_OF_B = {
    COL: _NARROW
    + _of("deferred", "192x112/1x2", "128x208/2x1", "128x144/2x1", "128x112", "128x80")
    + _of("deferred", "64x256", "64x96/4x1")
    + _of("plain", "192x160/1x2"),
    ROW: _of("deferred", "256x128/1x2", "128x160/4x2", "64x192", "64x192/2x2")
    + _of("deferred", "128x80", "64x160", swapped=True)
    + _of("plain", "192x160/1x2", swapped=True),
}
_FEW_SPLIT = _of("deferred", "256x64/1x2") + _of("plain", "128x128/2x1")
_SPLIT = (
    _FEW_SPLIT
    + _of("plain", "128x128/4x2", "64x128/2x2")
    + _of("plain", "128x144/2x2", "64x96/4x2", "64x96/1x2", swapped=True)
)
_FEW_STREAM_K = _of("deferred", "128x256/2x1", "128x128", "64x128", "64x128/4x1")
_STREAM_K = (
    _FEW_STREAM_K
    + _of("deferred", "128x192/2x2", "128x192/2x1")
    + _of("deferred", "128x144/2x2", "128x112/2x2", "128x96/2x2", swapped=True)
    + _of("deferred", "128x208/1x2", "128x112", "64x80", swapped=True)
)
_PROMOTED = _of("promoted", "256x128/1x2", "128x192/2x1", "128x128")
_FEW_SKINNY = _of(SKINNY, "16x64", "16x128", "32x64", "64x64", "64x128", "128x128")
_SKINNY = _FEW_SKINNY + _of(SKINNY, "96x64", "128x64")
_SIMT = _of(SIMT, "64x64")


def _as_stream_k(plain: Tilings) -> Tilings:
    return tuple(it._replace(stream_k=True) for it in plain)


_RARELY_BEST = (
    _of("pingpong", "128x128/2x1")
    + _of("deferred", "128x176/2x1")
    + _of("plain", "192x144/2x1", "128x128/4x2")
    + _of("deferred", "128x240/2x1", "192x112/1x2", swapped=True)
    + _of("plain", "256x144/1x2", "128x144/2x2", "64x96/4x2", swapped=True)
    + _of(SKINNY, "64x128", "96x64", "128x64")
    + _as_stream_k(_of("deferred", "128x128"))
)
_FOR_TUNING = {
    COL: _RARELY_BEST + _of("deferred", "64x256", "64x128/2x2", "64x96/4x1", "64x64/2x2"),
    ROW: _RARELY_BEST
    + _of("deferred", "128x80", "128x96/2x2", swapped=True)
    + _as_stream_k(_of("deferred", "128x192/2x2") + _of("deferred", "128x112", swapped=True)),
}
"""For a plain product, by the order of b. In benchmarks/gemm/sweep.jsonl.xz, the planner's choices
lose less than 0.1% on average without them."""


def whole_k(p: Problem) -> Tilings:
    if p.dtype == "fp32":
        return _PROMOTED[::2] + _SIMT
    if p.dtype == "fp8":
        return _PROMOTED[1:] if p.out == "fp32" else _PROMOTED
    if p.fusion == GATED:  # With few rows, a cluster of two would often be half empty.
        return _GATED + _of("deferred", "128x256") * (p.m <= 1024)
    if p.a_order == COL:
        return _FEW if p.aligned_c else _FEWEST
    if p.out == "fp32":
        return _SOME
    if not p.aligned_c:
        return _UNALIGNED if p.fusion == NONE else _FEW
    return _MOST + _BY_ORDER_OF_B[p.b_order] if p.fusion == NONE else _MORE + _NARROW


def split_k(p: Problem) -> Tilings:
    """Those that add up their parts through a workspace."""
    if p.dtype in ("fp32", "fp8"):
        return _PROMOTED[2:] + _SIMT * (p.dtype == "fp32")
    return () if p.fusion == GATED else _FEW_SPLIT if p.a_order == COL else _SPLIT


def stream_k(p: Problem) -> Tilings:
    """Those that share out the K of their last wave."""
    if "fp32" in (p.dtype, p.out) or not p.aligned_c:
        plain: Tilings = ()
    elif p.dtype == "fp8":
        plain = _PROMOTED[1:]
    elif p.fusion == GATED:
        plain = _FEW_STREAM_K[:2]
    else:
        plain = _STREAM_K if p.fusion == NONE and p.a_order == ROW else _FEW_STREAM_K
    return _as_stream_k(plain)


def skinny(p: Problem) -> Tilings:
    if p.dtype == "fp8":  # Its second accumulator leaves no registers for the tallest.
        return tuple(it for it in _FEW_SKINNY if it.m <= 64 and it.n == 64)
    if p.dtype == "fp32" or p.a_order == COL:
        return ()
    return _FEW_SKINNY if p.fusion == GATED or p.out == "fp32" else _SKINNY


def is_offered(p: Problem, tiling: Tiling) -> bool:
    """Whether the planner may choose it without a tuning table."""
    plain = p.fusion == NONE and p.a_order == ROW and p.aligned_c and p.out != "fp32"
    return not plain or tiling not in _FOR_TUNING[p.b_order]


@cache
def offered(kind: Problem) -> list[tuple[Tiling, int]]:
    """Each tiling that the planner may choose for some size, with 2 if it splits K, or else 1."""
    whole = whole_k(kind) + stream_k(kind) + skinny(kind)
    found = [*((it, 1) for it in whole), *((it, 2) for it in split_k(kind))]
    return [(tiling, splits) for tiling, splits in found if is_offered(kind, tiling)]
