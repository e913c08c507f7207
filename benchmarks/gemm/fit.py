"""Fits the GEMM's cost model to the output of sweep.py, and rewrites cost.json. Needs SciPy.

    python benchmarks/gemm/fit.py SWEEP.jsonl...

It first fits on three quarters of the problems, and reports how well the rest are planned.
"""

import json
import re
import sys
from pathlib import Path

import numpy as np
from scipy import sparse
from scipy.optimize import least_squares

from speedtrap.ops.matmul.cuda import cost
from speedtrap.ops.matmul.cuda.menu import plans
from speedtrap.ops.matmul.cuda.problem import Card, Plan, Problem, Tiling

START = np.array(cost.Constants())
CONTENDING = 1.35  # A plan this much slower than the best only has to be ranked behind it.


def read(path):
    for line in map(json.loads, Path(path).read_text().splitlines()):
        problem, card = Problem(*line["problem"]), Card(*line["card"])
        times = {Plan(Tiling(*plan[0]), *plan[1:]): time for plan, time in line["times_us"]}
        offered = set(plans(problem, card))
        if times := {plan: time for plan, time in times.items() if plan in offered}:
            yield problem, card, times


def fit(sweeps):
    """The unknowns are logarithms: of each constant over its start, then of each correction."""
    rows = [(problem, plan, card) for problem, card, times in sweeps for plan in times]
    tilings, tiling_of = np.unique([str(plan.tiling) for _, plan, _ in rows], return_inverse=True)
    measured = [np.log(list(times.values())) for *_, times in sweeps]
    weights = [np.maximum(0.4, 1 - (it - it.min()) / np.log(CONTENDING)) for it in measured]
    # Long products are timed more exactly, and a percent is all that separates their plans.
    weights = [
        w * np.clip(np.exp(it.min()) / 50, 1, 4) for w, it in zip(weights, measured, strict=True)
    ]
    # The order of a problem's plans matters more than their common level.
    weigh = sparse.block_diag(
        [np.diag(w) - 0.7 * np.outer(w, w) / w.sum() for w in weights]
    ).tocsr()
    pull = np.diag([0.03] * len(START) + [0.4] * 3 * len(tilings))

    def unpack(x):
        constants = cost.Constants(*(START * np.exp(x[: len(START)])).tolist())
        factors = np.exp(x[len(START) :]).reshape(-1, 3).tolist()
        return constants, dict(zip(tilings.tolist(), factors, strict=True))

    def errors(x):
        model = unpack(x)
        return np.log([cost.estimate(*row, model) for row in rows]) - np.concatenate(measured)

    def jacobian(x):
        here, slopes = errors(x), np.zeros((len(rows), len(x)))
        for index in range(len(START) + 3):
            step = np.zeros(len(x))
            if index < len(START):
                step[index], columns = 1e-5, index
            else:  # A plan depends on its own tiling alone, so all tilings can move at once.
                step[index::3], columns = 1e-5, index + 3 * tiling_of
            slopes[np.arange(len(rows)), columns] = (errors(x + step) - here) / 1e-5
        return np.vstack([weigh @ slopes, pull])

    def residuals(x):
        return np.concatenate([weigh @ errors(x), pull @ x])

    start = np.zeros(len(pull))
    return unpack(
        least_squares(residuals, start, jacobian, loss="soft_l1", f_scale=0.1, max_nfev=10).x
    )


def report(label, sweeps, model):
    kept = []
    for problem, card, times in sweeps:
        estimates = {plan: cost.estimate(problem, plan, card, model) for plan in times}
        kept.append(min(times.values()) / times[min(estimates, key=estimates.get)])
    mean = np.exp(np.mean(np.log(kept)))
    print(f"{label}: the choice has {mean:.3f} of the best plan's speed, at worst {min(kept):.3f}")


if __name__ == "__main__":
    sweeps = [sweep for path in sys.argv[1:] for sweep in read(path)]
    report("Held out", sweeps[::4], fit([it for i, it in enumerate(sweeps) if i % 4]))
    constants, corrections = fit(sweeps)
    report("All", sweeps, (constants, corrections))
    parts = {
        "constants": {name: float(f"{it:.4g}") for name, it in constants._asdict().items()},
        "corrections": {name: np.round(it, 3).tolist() for name, it in corrections.items()},
    }
    text = re.sub(r"\[[^]]*]", lambda row: "".join(row[0].split()), json.dumps(parts, indent=1))
    Path(cost.__file__).with_suffix(".json").write_text(text + "\n")
