"""Corrects the estimates of cost.py by what its formulas miss, as learned from measured plans.

A few small networks see how a plan divides a problem and what limits it, with every input bounded.
Their mean cannot move an estimate by more than a fixed factor. benchmarks/gemm/fit.py trains them.
"""

import json
from collections.abc import Sequence
from functools import cache
from math import log2
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from speedtrap.ops.matmul.cuda.cost import Estimate, Work
from speedtrap.ops.matmul.cuda.problem import (
    EVICT_A,
    EVICT_B,
    GPC_BY_COLUMN,
    GPC_BY_ROW,
    GPC_ROWS,
    SKINNY,
)

Array = NDArray[np.float64]
Layers = Sequence[tuple[Array, Array]]
"""The weights and the biases of each, for all the networks at once."""

WEIGHTS = Path(__file__).with_suffix(".json")
REACH = 0.5
"""The most that the logarithm of an estimate can move."""


def _scaled(x: float, low: float, high: float) -> float:
    """From -1 to 1, on a logarithmic scale."""
    return 2 * log2(min(max(x, low), high) / low) / log2(high / low) - 1


def features(w: Work, estimate: Estimate) -> list[float]:
    p, plan, t = w.problem, w.plan, w.plan.tiling
    gpc_rows = plan.hints & GPC_BY_ROW and max(plan.hints // GPC_ROWS % 16, 1)
    gpc_rows = gpc_rows or (plan.hints & GPC_BY_COLUMN and w.rows)
    line_a, line_b = p.k if p.a_order == "row" else p.m, p.k if p.b_order == "col" else w.n
    return [
        *(2 * part / estimate.total - 1 for part in estimate.parts),
        _scaled(estimate.total, 2, 500),
        *(2 / w.waves - 1, 2 * w.jobs / (w.waves * w.places) - 1, _scaled(w.steps, 1, 128)),
        *(_scaled(count, 1, 64) for count in (w.rows, w.cols)),
        *(w.rows == 1, w.cols == 1, w.waves > 1 and w.jobs % w.places <= w.places / 4),
        2 * p.m / (w.rows * t.m * t.cluster_m) - 1,
        2 * w.n / (w.cols * t.n * t.cluster_n) - 1,
        *(_scaled(size, 1 << 18, 1 << 27) for size in (p.m * p.k, w.n * p.k, p.m * w.n)),
        *(_scaled(line & -line, 8, 1024) for line in (line_a, line_b, w.n, p.m)),
        *(*w.straddling, *w.copied, w.loaded_n != t.n, p.a_order == "col", p.b_order == "row"),
        *(t.schedule == it for it in (SKINNY, "deferred", "pingpong")),
        *(_scaled(t.m, 16, 256), _scaled(t.n, 64, 256), t.m == 64, t.m == 192, t.n % 64 > 0),
        *(log2(t.cluster_m), log2(t.cluster_n), w.cluster > 1, w.cluster > 2, t.swapped),
        *(plan.splits > 1, _scaled(plan.splits, 1, 32), plan.stages > 0),
        *((1, 2 / w.tiles_each - 1, 2 / w.shares - 1, w.waves > 1) if t.stream_k else (0, 0, 0, 0)),
        *(plan.hints & hint > 0 for hint in (EVICT_A, EVICT_B)),
        *(gpc_rows > 0, gpc_rows == 1, _scaled(gpc_rows, 1, 16)),
    ]


@cache
def _trained() -> Layers:
    return [
        (np.array(weights), np.array(biases)) for weights, biases in json.loads(WEIGHTS.read_text())
    ]


def factors(rows: Sequence[Sequence[float]], layers: Layers | None = None) -> list[float]:
    """What to multiply an estimate by, for each row of `features`."""
    x = np.array(rows, dtype=np.float64)
    for weights, biases in layers or _trained():
        x = np.tanh(x @ weights.swapaxes(1, 2) + biases[:, None])
    return [float(it) for it in np.exp(REACH * x[..., 0].mean(0))]
