"""The plans that a problem can choose from."""

from collections.abc import Callable, Iterator

from speedtrap.ops.matmul.cuda import stream_k, tilings
from speedtrap.ops.matmul.cuda.problem import (
    COPY_A,
    COPY_B,
    EVICT_A,
    EVICT_B,
    GPC_BY_COLUMN,
    GPC_BY_ROW,
    GPC_ROWS,
    SIMT,
    SKINNY,
    Card,
    Plan,
    Problem,
    Tiling,
)
from speedtrap.ops.matmul.layouts import COL, ROW

WORKSPACE_BYTES = 64 << 20

_GPC_SIZE = 16
"""About how many SMs a GPC has: see placement.h."""

_SHORT_K = 1024
"""With longer parts of K, fewer partial sums never make up for idle multiprocessors."""

_SEGMENT_K = 128
"""A further segment saves K / segments², and costs about as much as this much of K."""

DEEP_RING = 16
"""Stages for a skinny kernel that takes a whole multiprocessor; the kernel trims it to fit."""


def _square_patches(tiling: Tiling, rows: int, cols: int) -> int:
    """A GPC loads the fewest lines for a patch of the result that is square."""
    height = round(max((_GPC_SIZE * tiling.n / tiling.m) ** 0.5, 1)) if cols > 3 else 1
    if height >= rows:
        return GPC_BY_COLUMN
    return GPC_BY_ROW | GPC_ROWS * -(-rows // round(rows / height))


def _hints(p: Problem, tiling: Tiling, splits: int, card: Card) -> int:
    rows, cols = -(-p.m // (tiling.m * tiling.cluster_m)), -(-p.n // (tiling.n * tiling.cluster_n))
    if splits > 1 and tiling.schedule != SKINNY and rows * cols <= 4:
        return EVICT_A | EVICT_B  # Leaves L2 to the partial sums.
    if rows == 1:
        return EVICT_B
    if cols == 1 and tiling.swapped:
        return EVICT_A
    cluster = tiling.cluster_m * tiling.cluster_n
    if p.m * p.n * p.k < 1 << 28 or cluster > 2:
        return 0
    if cluster == 1 and rows * cols * splits * p.batch <= card.multiprocessors:
        return _square_patches(tiling, rows, cols)
    # The loads that a GPC merges should be those that no multicast shares already. But with
    # few rows, a GPC holds whole columns, and so merges the loads of both operands.
    mostly_a = tiling.m * tiling.cluster_m >= tiling.n * tiling.cluster_n and tiling.cluster_n == 1
    enough = 5 if tiling.cluster_m > 1 else 12
    return GPC_BY_ROW if mostly_a and rows >= enough else GPC_BY_COLUMN


def _blocks(p: Problem, tiling: Tiling) -> int:
    height, width = tiling.m * tiling.cluster_m, tiling.n * tiling.cluster_n
    return -(-p.m // height) * -(-p.columns // width) * tiling.cluster_m * tiling.cluster_n


def _most_splits(p: Problem) -> int:
    return min(p.k // 128, WORKSPACE_BYTES // (8 * p.m * p.n * p.batch))


def _split_counts(p: Problem, tiling: Tiling, card: Card) -> list[int]:
    """Those that nearly fill the card once, twice or more, or half of it if the parts are short."""
    blocks = _blocks(p, tiling)
    fills: tuple[float, ...] = (2, 4) if tiling.schedule == SIMT else (0.5, 0.97, 1, 2)
    places = card.places(tiling.cluster_m * tiling.cluster_n)
    if fills[0] < 1 and p.k * blocks * p.batch > _SHORT_K * fills[0] * places:
        fills = fills[1:]
    counts = {min(_most_splits(p), int(fill * places / (blocks * p.batch))) for fill in fills}
    return sorted(count for count in counts if count > 1)


def _segment_counts(p: Problem, tiling: Tiling, card: Card) -> list[int]:
    """The most that fit in the last wave and leave each a few steps, and one fewer."""
    places = card.places(tiling.cluster_m * tiling.cluster_n)
    most = stream_k.most_segments(_blocks(p, tiling) * p.batch % places, places)
    most = min(most, round((p.k / _SEGMENT_K) ** 0.5))
    return [segments for segments in (most - 1, most) if segments > 1]


def _plans_in_place(p: Problem, card: Card, allowed: Callable[[Tiling], bool]) -> Iterator[Plan]:
    for tiling in filter(allowed, tilings.whole_k(p)):
        seen = p.transposed() if tiling.swapped else p
        # Short tiles load the most for each product, so with many rows they serve one wave only.
        blocks = -(-seen.m // tiling.m) * -(-seen.n // tiling.n) * p.batch
        one_wave = tiling.n < 256 and blocks <= card.multiprocessors
        if tiling.m > 64 or seen.m <= 64 or one_wave or p.dtype == "fp32":
            yield Plan(tiling, hints=_hints(seen, tiling, 1, card))
    for tiling in filter(allowed, tilings.split_k(p)):
        seen = p.transposed() if tiling.swapped else p
        for splits in _split_counts(seen, tiling, card):
            yield Plan(tiling, splits, hints=_hints(seen, tiling, splits, card))
    for tiling in filter(allowed, tilings.stream_k(p)):
        seen = p.transposed() if tiling.swapped else p
        for segments in _segment_counts(seen, tiling, card):
            yield Plan(tiling, segments, hints=_hints(seen, tiling, 1, card))
    for tiling in filter(allowed, tilings.skinny(p)):
        blocks = -(-p.m // tiling.m) * -(-p.n // tiling.n) * p.batch
        too_tall = tiling.m > 16 and 2 * p.m <= tiling.m
        if too_tall or p.batch > 65535 or (p.m > 2 * tiling.m and blocks > card.multiprocessors):
            continue
        for splits in (1, 2, 3, 4, 6, 8):
            room = 2 * card.multiprocessors if p.m <= 32 else card.places(splits)
            fits = blocks * splits <= room and card.places(splits)
            if splits == 1 or (fits and p.k >= 128 * splits):
                hints = _hints(p, tiling, splits, card) & EVICT_B
                yield Plan(tiling, splits, hints=hints)
                alone = blocks * splits <= card.places(splits)
                if alone and p.k >= 1024 * splits:
                    yield Plan(tiling, splits, stages=DEEP_RING, hints=hints)


def plans(p: Problem, card: Card, every_tiling: bool = False) -> Iterator[Plan]:
    def allowed(tiling: Tiling) -> bool:
        fits = card.places(tiling.cluster_m * tiling.cluster_n) > 0
        return fits and (every_tiling or tilings.is_offered(p, tiling))

    # A copy can pay only for an operand that many tiles read.
    copy_a = COPY_A if p.straddling_a and p.n >= 768 else 0
    copy_b = COPY_B if p.straddling_b and p.m >= 768 else 0
    for plan in _plans_in_place(p, card, allowed):
        for copies in sorted({0, copy_a, copy_b, copy_a | copy_b}):
            yield plan._replace(hints=plan.hints | copies)


def can_run(p: Problem, plan: Plan) -> bool:
    """Whether a stored plan suits the problem, even if it would not be offered for it."""
    if plan.tiling.schedule == SKINNY:
        return plan.tiling in tilings.skinny(p) and 1 <= plan.splits <= 8
    if plan.tiling.stream_k:
        return plan.tiling in tilings.stream_k(p) and 1 <= plan.splits <= stream_k.MOST_SEGMENTS
    if plan.splits == 1:
        return any(plan.tiling in tilings.whole_k(p._replace(m=1, b_order=it)) for it in (ROW, COL))
    return plan.tiling in tilings.split_k(p) and 1 < plan.splits <= _most_splits(p)
