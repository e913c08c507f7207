"""Estimates how long a plan takes, from what it must move and multiply.

A step is one stage of one block. Four things can limit a run of steps: the tensor cores, how
fast one multiprocessor is fed, L2 and memory. The estimate is a soft maximum of the four, plus
what cannot overlap with them. benchmarks/gemm/calibrate.py fits the constants.
"""

from typing import NamedTuple

from speedtrap.core.dtypes import ITEM_SIZE
from speedtrap.ops.matmul.cuda.problem import GATED, LINEAR, SIMT, SKINNY, Card, Plan, Problem


class Constants(NamedTuple):
    """Times are in microseconds, or nanoseconds where they are for one small thing."""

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
    lone_consumer_ns: float = 20.0
    line_issued_ns: float = 0.5
    line_received_ns: float = 0.6
    straddling: float = 2.5
    latency_ns: float = 700.0
    """Of a load. A ring of stages divides it."""
    l2_line_ns: float = 0.015
    memory: float = 1.15
    softness: float = 5.0
    wave: float = 0.1
    store_ns: float = 0.04
    """For an element of a tile whose writing is not hidden."""
    reduce: float = 1.5
    partial_ns: float = 0.002
    skinny_launch: float = 2.0
    skinny_split: float = 0.5
    skinny_split_each: float = 0.05
    skinny_store_ns: float = 0.2
    skinny_step_ns: float = 60.0
    skinny_sharing: float = 0.2
    """What it costs when some multiprocessors hold one block more than others."""


FITTED = Constants()

_RING_BYTES = 210 << 10


def _ceil(x: int, y: int) -> int:
    return -(-x // y)


def _simt(p: Problem, plan: Plan, card: Card) -> float:
    tile_m = 16 if p.m <= 32 else 64
    blocks = _ceil(p.m, tile_m) * _ceil(p.n, 64) * p.batch * plan.splits
    each = max(0.9, _ceil(blocks, card.multiprocessors) * (0.4 + tile_m / 128))
    return 2.5 + _ceil(p.k, 32 * plan.splits) * each + 2.5 * (plan.splits > 1)


def estimate(p: Problem, plan: Plan, card: Card, c: Constants = FITTED) -> float:
    """In microseconds, for calls in a row on operands that are not in L2."""
    t, splits = plan.tiling, plan.splits
    if t.schedule == SIMT:
        return _simt(p, plan, card)
    skinny, cluster = t.schedule == SKINNY, t.cluster_m * t.cluster_n
    n = 2 * p.n if p.fusion == GATED else p.n
    rows, cols = _ceil(p.m, t.m * t.cluster_m), _ceil(n, t.n * t.cluster_n)
    all_steps = _ceil(p.k, 128 if p.dtype == "fp8" else 64) * (6 if p.dtype == "fp32" else 1)
    steps, jobs = _ceil(all_steps, splits), rows * cols * p.batch * splits * cluster
    # Clusters of more than two blocks leave about a tenth of the card unused.
    places = card.multiprocessors if not skinny or splits <= 2 else card.multiprocessors * 10 // 11
    waves = _ceil(jobs, places)
    run = waves * steps

    # With swapped operands, the tile's rows are the instruction's columns.
    height, width = (t.n, t.m) if skinny else (t.m, t.n)
    cycles = height * max(width + c.narrow_columns, (64 + width) / 2) / 32
    load = p.m * n * p.batch * all_steps / (card.multiprocessors * run * t.m * t.n)
    multiply = cycles * (c.cycle_ns + c.cycle_at_load_ns * load)
    if skinny:
        multiply += c.skinny_step_ns / min(waves, 2)
    elif t.consumers == 1 or t.schedule == "pingpong":
        multiply += c.lone_consumer_ns
    tile_n = _ceil(t.n, 64) * 64 if p.b_order == "row" else t.n
    fetched = p.m / (rows * cluster) + n * tile_n / t.n / (cols * cluster)
    fetched *= c.straddling if p.straddling else 1
    feed = c.line_issued_ns * fetched + c.line_received_ns * (t.m + tile_n)
    ring = _RING_BYTES // 2 if skinny and not plan.stages and waves == 1 else _RING_BYTES
    stages = min(ring // (128 * (t.m + tile_n)), 16 if skinny else 12)
    size = ITEM_SIZE[p.dtype] if p.dtype != "fp32" else 6
    traffic = p.batch * ((p.m + n) * p.k * size + p.m * p.n * ITEM_SIZE[p.out])
    limits = (
        run * multiply / 1e3,
        run * feed / 1e3,
        run * (c.step_ns + c.latency_ns / max(stages - 1, 1)) / 1e3,
        jobs * steps * fetched * c.l2_line_ns / 1e3,
        c.memory * traffic / card.bandwidth,
    )
    time: float = sum(limit**c.softness for limit in limits) ** (1 / c.softness)

    if skinny:
        time += c.skinny_launch + c.skinny_store_ns * min(p.m, t.m) * t.n * _ceil(waves, 2) / 1e3
        time += (c.skinny_split + c.skinny_split_each * splits) * (splits > 1)
        return time * (1 + c.skinny_sharing * (waves > 1) * (1 - jobs / (waves * places)))
    hidden = t.schedule in ("deferred", "pingpong")
    exposed = (1 if hidden else waves) * (2 if splits > 1 or p.out == "fp32" else 1)
    if p.fusion == LINEAR and splits == 1:
        exposed += 1 if t.schedule == "pingpong" else waves
    if not p.aligned_c and splits == 1:
        exposed += 1 if t.schedule == "pingpong" else 1 + waves
    time += c.launch + c.cluster_launch * (cluster > 1) + c.wave * waves
    time += c.store_ns * t.m * t.n * exposed / 1e3
    if splits > 1:
        time += c.reduce + c.partial_ns * p.m * n * p.batch * splits / 1e3
    if p.dtype == "fp32":  # Splitting the operands, and the launches around it.
        time += 7 + c.memory * p.batch * (p.m + n) * p.k * 10 / card.bandwidth
    return time
