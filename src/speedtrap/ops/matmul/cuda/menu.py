"""The plans that a problem can choose from. Each tiling costs a build, so rare cases get fewer."""

from collections.abc import Iterator

from speedtrap.ops.matmul.cuda.problem import (
    COPY_A,
    COPY_B,
    EVICT_A,
    EVICT_B,
    GATED,
    LINEAR,
    NONE,
    SCALED,
    SEAT_BY_COLUMN,
    SEAT_BY_ROW,
    SIMT,
    SKINNY,
    Card,
    Plan,
    Problem,
    Tiling,
)
from speedtrap.ops.matmul.launch import COL, ROW

WORKSPACE_BYTES = 64 << 20

ORDERS = {
    NONE: [(ROW, COL), (ROW, ROW), (COL, ROW), (COL, COL)],
    LINEAR: [(ROW, COL), (ROW, ROW)],
    GATED: [(ROW, COL)],
    SCALED: [(ROW, COL)],
}
"""The orders of a and b that each kind of epilogue is built for."""

_WIDE = Tiling("deferred", 128, 256, 2, 1)
_WIDE_ALONE = Tiling("deferred", 128, 256)
_ALTERNATING = Tiling("pingpong", 128, 192, 2, 1)
_SQUARE = Tiling("pingpong", 128, 128)
_FLAT = Tiling("deferred", 64, 128, consumers=1)
_FLATTEST = Tiling("deferred", 64, 256, consumers=1)
_SMALL = Tiling("deferred", 64, 64, consumers=1)

_FEWEST = (_WIDE, _SQUARE)
_FEW = (*_FEWEST, _ALTERNATING, _FLAT)
_GATED = (*_FEWEST, _WIDE_ALONE, _FLAT, _FLATTEST)
_UNALIGNED = (*_FEW, _SMALL, Tiling("deferred", 128, 208, 2, 1))
_MANY = (
    *(*_FEW, _SMALL),
    Tiling("plain", 192, 192, 2, 1, consumers=3),
    Tiling("deferred", 128, 224, 2, 1),
    Tiling("deferred", 128, 160),
    Tiling("pingpong", 128, 128, 2, 1),
    Tiling("deferred", 128, 96),
    Tiling("deferred", 64, 96, 2, 1, consumers=1),
)
_ALL = (
    *_MANY,
    Tiling("plain", 256, 144, 1, 2),
    Tiling("plain", 192, 192, 1, 2, consumers=3),
    Tiling("plain", 192, 144, 2, 1, consumers=3),
    Tiling("deferred", 192, 112, 1, 2, consumers=3),
    Tiling("deferred", 128, 176, 2, 1),
    Tiling("deferred", 128, 80),
    Tiling("deferred", 128, 64),
    _FLATTEST,
    Tiling("deferred", 64, 64, 2, 1, consumers=1),
)
_SPLIT = (
    Tiling("deferred", 256, 64, 1, 2),
    Tiling("plain", 128, 128, 2, 1),
)
_PROMOTED = (
    Tiling("promoted", 256, 128, 1, 2),
    Tiling("promoted", 128, 192, 2, 1),
    Tiling("promoted", 128, 128),
)
_SKINNY = tuple(
    Tiling(SKINNY, m, n)
    for m, n in ((16, 64), (16, 128), (32, 64), (64, 64), (64, 128), (128, 128))
)
_SIMT = Tiling(SIMT, 64, 64)

USABLE = {3: 0.887, 4: 0.91, 6: 0.773, 8: 0.91}
"""The share of the multiprocessors that clusters of each size can fill."""

DEEP_RING = 16
"""Stages for a skinny kernel that takes a whole multiprocessor; the kernel trims it to fit."""


def whole_k_tilings(p: Problem) -> tuple[Tiling, ...]:
    if p.dtype == "fp32":
        return (_PROMOTED[0], _PROMOTED[2], _SIMT)
    if p.dtype == "fp8":
        return _PROMOTED[1:] if p.out == "fp32" else _PROMOTED
    if p.fusion == GATED:
        return _GATED
    if p.a_order == COL:
        return _FEW if p.aligned_c else _FEWEST
    if not p.aligned_c:
        return _UNALIGNED if p.fusion == NONE else _FEW
    return _ALL if p.fusion == NONE else _MANY


def split_k_tilings(p: Problem) -> tuple[Tiling, ...]:
    """Those that add up their parts through a workspace."""
    if p.dtype in ("fp32", "fp8"):
        return (_PROMOTED[2], _SIMT) if p.dtype == "fp32" else _PROMOTED[2:]
    return () if p.fusion == GATED else _SPLIT


def skinny_tilings(p: Problem) -> tuple[Tiling, ...]:
    if p.dtype == "fp8":  # Its second accumulator leaves no registers for the tallest.
        return tuple(it for it in _SKINNY if it.m <= 64 and it.n == 64)
    return () if p.dtype == "fp32" or p.a_order == COL else _SKINNY


def _hints(p: Problem, tiling: Tiling, splits: int) -> int:
    rows, cols = -(-p.m // (tiling.m * tiling.cluster_m)), -(-p.n // (tiling.n * tiling.cluster_n))
    if splits > 1 and tiling.schedule != SKINNY and rows * cols <= 4:
        return EVICT_A | EVICT_B  # Leaves L2 to the partial sums.
    if rows == 1:
        return EVICT_B
    if p.m * p.n * p.k < 1 << 32:
        return 0
    # The loads that neighbours merge should be those that no multicast shares already. But with
    # few rows, a group of neighbours holds whole columns, and so merges the loads of both operands.
    mostly_a = tiling.m * tiling.cluster_m >= tiling.n * tiling.cluster_n and tiling.cluster_n == 1
    enough = 5 if tiling.cluster_m > 1 else 12
    return SEAT_BY_ROW if mostly_a and rows >= enough else SEAT_BY_COLUMN


def _split_counts(p: Problem, tiling: Tiling, card: Card) -> list[int]:
    """Those that nearly fill the card once, twice or more, or half of it."""
    cluster_m, cluster_n = tiling.m * tiling.cluster_m, tiling.n * tiling.cluster_n
    blocks = -(-p.m // cluster_m) * -(-p.n // cluster_n) * tiling.cluster_m * tiling.cluster_n
    fills = (2, 4) if tiling.schedule == SIMT else (0.5, 0.97, 2)
    most = min(p.k // 128, WORKSPACE_BYTES // (8 * p.m * p.n * p.batch))
    counts = {min(most, int(fill * card.multiprocessors / (blocks * p.batch))) for fill in fills}
    return sorted(count for count in counts if count > 1)


def _plans_in_place(p: Problem, card: Card) -> Iterator[Plan]:
    for tiling in whole_k_tilings(p):
        # Short tiles load the most for each product, so with many rows they serve one wave only.
        blocks = -(-p.m // tiling.m) * -(-p.n // tiling.n) * p.batch
        one_wave = tiling != _FLATTEST and blocks <= card.multiprocessors
        if tiling.m > 64 or p.m <= 64 or one_wave or p.dtype == "fp32":
            yield Plan(tiling, hints=_hints(p, tiling, 1))
    for tiling in split_k_tilings(p):
        for splits in _split_counts(p, tiling, card):
            yield Plan(tiling, splits, hints=_hints(p, tiling, splits))
    for tiling in skinny_tilings(p):
        blocks = -(-p.m // tiling.m) * -(-p.n // tiling.n) * p.batch
        too_tall = tiling.m > 16 and 2 * p.m <= tiling.m
        if too_tall or p.batch > 65535 or (p.m > 2 * tiling.m and blocks > card.multiprocessors):
            continue
        for splits in (1, 2, 3, 4, 6, 8):
            room = card.multiprocessors * (2 if p.m <= 32 else USABLE.get(splits, 1))
            if splits == 1 or (blocks * splits <= room and p.k >= 128 * splits):
                hints = _hints(p, tiling, splits) & EVICT_B
                yield Plan(tiling, splits, hints=hints)
                alone = blocks * splits <= card.multiprocessors * USABLE.get(splits, 1)
                if alone and p.k >= 1024 * splits:
                    yield Plan(tiling, splits, stages=DEEP_RING, hints=hints)


def plans(p: Problem, card: Card) -> Iterator[Plan]:
    # A copy can pay only for an operand that many tiles read.
    copy_a = COPY_A if p.straddling_a and p.n >= 2048 else 0
    copy_b = COPY_B if p.straddling_b and p.m >= 2048 else 0
    for plan in _plans_in_place(p, card):
        for copies in sorted({0, copy_a, copy_b, copy_a | copy_b}):
            yield plan._replace(hints=plan.hints | copies)
