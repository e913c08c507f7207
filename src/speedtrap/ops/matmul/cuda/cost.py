"""Estimates how long a plan takes, from what it must move and multiply.

A step is one stage of one block. Four things can limit a run of steps: the tensor cores, how
fast one multiprocessor is fed, L2 and memory. The estimate is a soft maximum of the four, plus
what cannot overlap with them. benchmarks/gemm/fit.py fits the constants.
"""

import json
from pathlib import Path
from typing import NamedTuple

from speedtrap.core.dtypes import ITEM_SIZE
from speedtrap.ops.matmul.cuda import stream_k
from speedtrap.ops.matmul.cuda.problem import (
    COPY_A,
    COPY_B,
    GPC_BY_ROW,
    LINEAR,
    SIMT,
    SKINNY,
    Card,
    Plan,
    Problem,
)


class Constants(NamedTuple):
    """In microseconds, unless named `ns`. The defaults are where the fit starts."""

    launch: float = 2.0
    cluster_launch: float = 0.2
    cycle_ns: float = 0.52
    """Of the tensor cores on a cool card."""
    cycle_at_load_ns: float = 0.08
    """What full load adds to it: the card lowers its clock."""
    narrow_columns: float = 10.0
    """A wgmma rereads its rows of A, which costs as much as this many more columns."""
    step_ns: float = 60.0
    """The least that any step takes."""
    line_issued_ns: float = 0.5
    line_received_ns: float = 0.6
    straddling: float = 2.5
    latency_ns: float = 700.0
    """Of a load. A ring of stages divides it."""
    l2_line_ns: float = 0.02
    l2_merged: float = 0.6
    """The share of a's lines that reach L2 when the SMs of a GPC work on one row of tiles."""
    l2_by_column_a: float = 0.8
    """The same for each operand when they share columns, as they tend to with no hint."""
    l2_by_column_b: float = 0.6
    l2_straddling: float = 1.4
    memory: float = 1.15
    shared_stream: float = 0.1
    """What it adds when clusters fetch the same lines from memory at the same time."""
    feed_softness: float = 4.0
    softness: float = 5.0
    wave: float = 0.1
    store_ns: float = 0.04
    """For an element of a tile whose writing is not hidden."""
    copy_launch: float = 2.0
    copy: float = 1.8
    reduce: float = 1.5
    partial_ns: float = 0.002
    skinny_launch: float = 2.0
    skinny_split: float = 0.5
    skinny_split_each: float = 0.05
    skinny_store_ns: float = 0.2
    skinny_step_ns: float = 60.0
    deep_ring: float = 1.0
    """It keeps the next kernel from starting beside this one."""
    skinny_sharing: float = 0.2
    """What it costs when some multiprocessors hold one block more than others."""
    fixup_write_ns: float = 0.055
    """For an element of a tile whose partial sums Stream-K passes to the block that owns it."""
    fixup_read_ns: float = 0.027
    fixup_latency: float = 1.5


FITTED = Constants(**json.loads(Path(__file__).with_name("cost.json").read_text()))

_RING_BYTES = 210 << 10


def _ceil(x: int, y: int) -> int:
    return -(-x // y)


def _soft_max(softness: float, *limits: float) -> float:
    return float(sum(limit**softness for limit in limits) ** (1 / softness))


class Work:
    """How a plan divides a problem, as the kernel sees it."""

    def __init__(self, p: Problem, plan: Plan, card: Card) -> None:
        t = plan.tiling
        self.problem = p = p.transposed() if t.swapped else p
        self.plan = plan
        self.skinny, self.cluster = t.schedule == SKINNY, t.cluster_m * t.cluster_n
        self.n = p.columns
        self.rows, self.cols = _ceil(p.m, t.m * t.cluster_m), _ceil(self.n, t.n * t.cluster_n)
        self.all_steps = _ceil(p.k, 128 if p.dtype == "fp8" else 64) * (
            6 if p.dtype == "fp32" else 1
        )
        self.splits = 1 if t.stream_k else plan.splits
        self.steps = _ceil(self.all_steps, self.splits)
        self.jobs = self.rows * self.cols * p.batch * self.splits * self.cluster
        self.places = card.places(plan.splits if self.skinny else self.cluster)
        self.waves = _ceil(self.jobs, self.places)
        self.run: float = self.waves * self.steps
        if t.stream_k:
            self.last_wave = self.jobs % self.places
            self.tiles_each = stream_k.tiles_each(self.last_wave, self.places, plan.splits)
            self.shares = plan.splits - 1 + 1 / self.tiles_each
            """How many times its owner's segment a tile's K is."""
            self.run -= self.steps * (1 - 1 / self.shares)
        self.loaded_n = _ceil(t.n, 64) * 64 if p.b_order == "row" else t.n
        copy_a, copy_b = (COPY_B, COPY_A) if t.swapped else (COPY_A, COPY_B)
        self.copied = bool(plan.hints & copy_a), bool(plan.hints & copy_b)
        # Panels of a row-major b start between cache lines if the tiles before them end there.
        shifted = self.loaded_n != t.n and self.n > t.n
        self.straddling = (
            p.straddling_a and not self.copied[0],
            shifted or (p.straddling_b and not self.copied[1]),
        )


def _simt(p: Problem, plan: Plan, card: Card) -> float:
    tile_m = 16 if p.m <= 32 else 64
    blocks = _ceil(p.m, tile_m) * _ceil(p.n, 64) * p.batch * plan.splits
    each = max(0.9, _ceil(blocks, card.multiprocessors) * (0.4 + tile_m / 128))
    return 2.5 + _ceil(p.k, 32 * plan.splits) * each + 2.5 * (plan.splits > 1)


def _multiplying(card: Card, w: Work, c: Constants) -> float:
    p, plan = w.problem, w.plan
    t = plan.tiling
    height, width = (t.n, t.m) if w.skinny else (t.m, t.n)  # A skinny kernel swaps its operands.
    cycles = height * max(width + c.narrow_columns, (64 + width) / 2) / 32
    load = p.m * w.n * p.batch * w.all_steps / (card.multiprocessors * w.run * t.m * t.n)
    step = cycles * (c.cycle_ns + c.cycle_at_load_ns * load)
    if w.skinny:
        step += c.skinny_step_ns / min(w.waves, 2)
    return w.run * step / 1e3


def _feeding(w: Work, c: Constants) -> float:
    """The limits of one multiprocessor's loads, and of their latency."""
    p, plan = w.problem, w.plan
    t, tile_n = plan.tiling, w.loaded_n
    cost_a, cost_b = (c.straddling if it else 1 for it in w.straddling)
    lines_a, lines_b = min(t.m, p.m), min(tile_n, w.n)
    issued = lines_a / t.cluster_n * cost_a + lines_b / t.cluster_m * cost_b
    shallow = w.skinny and not plan.stages and w.waves == 1
    ring = _RING_BYTES // 2 if shallow else _RING_BYTES
    stages = min(ring // (128 * (t.m + tile_n)), 16 if w.skinny else 12)
    limits = (
        w.run * (c.line_issued_ns * issued + c.line_received_ns * (lines_a + lines_b)),
        w.run * (c.step_ns + c.latency_ns / max(stages - 1, 1)),
    )
    return _soft_max(c.feed_softness, *limits) / 1e3


def _through_l2(w: Work, c: Constants) -> float:
    p, plan = w.problem, w.plan
    cost_a, cost_b = (c.l2_straddling if it else 1 for it in w.straddling)
    of_a, of_b = p.m * w.cols * cost_a, w.n * w.loaded_n / plan.tiling.n * w.rows * cost_b
    if plan.hints & GPC_BY_ROW and w.splits == 1:
        lines = of_a * c.l2_merged + of_b
    else:
        lines = of_a * c.l2_by_column_a + of_b * c.l2_by_column_b
    return lines * w.all_steps * p.batch * c.l2_line_ns / 1e3


def _streaming(card: Card, w: Work, c: Constants) -> float:
    p = w.problem
    lines = p.m * (1 + c.shared_stream * (w.cols > 1)) + w.n * (1 + c.shared_stream * (w.rows > 1))
    size = ITEM_SIZE[p.dtype] if p.dtype != "fp32" else 6
    return c.memory * p.batch * (lines * p.k * size + p.m * p.n * ITEM_SIZE[p.out]) / card.bandwidth


def _fixup(w: Work, c: Constants) -> float:
    """Stream-K: a tile's owner reads all partial sums, and runs more of K until they arrive."""
    tile, others = w.plan.tiling.m * w.plan.tiling.n / 1e3, w.plan.splits - 1
    late = others * c.fixup_write_ns * tile + (w.shares - 1) * c.fixup_latency
    return late / w.shares + c.fixup_read_ns * tile * (others + 1) / 2


def _around(w: Work, c: Constants) -> float:
    """Launching, and the writing of results that no multiplying hides."""
    p, plan = w.problem, w.plan
    t, splits = plan.tiling, w.splits
    if w.skinny:
        stores = c.skinny_store_ns * min(p.m, t.m) * t.n * _ceil(w.waves, 2) / 1e3
        return (
            c.skinny_launch
            + stores
            + (c.skinny_split + c.skinny_split_each * splits) * (splits > 1)
        )
    wide = splits > 1 or p.out == "fp32"
    hidden = t.schedule in ("deferred", "pingpong")
    exposed: float = 2 * w.waves if wide else 1 if hidden else w.waves
    if splits == 1:  # Only alternating consumers hide an epilogue that takes real work.
        # Unaligned rows take about forty steps to write, which a deferred schedule runs under them.
        behind = max(0, 1 - w.steps / 40) if t.schedule == "deferred" else 0.4
        extras = (p.fusion == LINEAR) + 5 * behind * (not p.aligned_c)
        exposed += extras * (1 if t.schedule == "pingpong" else w.waves)
    time = c.launch + c.cluster_launch * (w.cluster > 1) + c.wave * w.waves
    time += c.store_ns * t.m * t.n * exposed / 1e3 + (_fixup(w, c) if t.stream_k else 0)
    return time + (c.reduce + c.partial_ns * p.m * w.n * p.batch * splits / 1e3) * (splits > 1)


def _preparing(card: Card, w: Work, c: Constants) -> float:
    p = w.problem
    if p.dtype == "fp32":  # Splitting the operands, and the launches around it.
        return 7 + c.memory * p.batch * (p.m + w.n) * p.k * 10 / card.bandwidth
    lines = p.m * w.copied[0] + w.n * w.copied[1]
    size = lines * p.k * p.batch * ITEM_SIZE[p.dtype]
    return c.copy_launch + c.copy * size / card.bandwidth if size else 0


class Estimate(NamedTuple):
    """In microseconds, for calls in a row on operands that are not in L2."""

    total: float
    parts: tuple[float, ...] = ()
    """The four limits, then the time around the product and the time to prepare its operands."""


def estimate(p: Problem, plan: Plan, card: Card, c: Constants = FITTED) -> Estimate:
    if plan.tiling.schedule == SIMT:
        return Estimate(_simt(p, plan, card))
    w = Work(p, plan, card)
    limits = (_multiplying(card, w, c), _feeding(w, c), _through_l2(w, c), _streaming(card, w, c))
    time = _soft_max(c.softness, *limits)
    if plan.stages:
        time *= c.deep_ring
    if w.skinny and w.waves > 1:
        time *= 1 + c.skinny_sharing * (1 - w.jobs / (w.waves * w.places))
    apart = (_around(w, c), _preparing(card, w, c))
    return Estimate(time + sum(apart), limits + apart)
