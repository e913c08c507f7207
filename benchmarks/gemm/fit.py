"""Fits the GEMM's cost model to the output of sweep.py, and rewrites cost.json. Needs SciPy.

    python benchmarks/gemm/fit.py SWEEP.jsonl...

It first fits on three quarters of the problems, and reports how well the rest are planned.
"""

import json
import re
import sys
from pathlib import Path

import numpy as np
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
    tilings = sorted({str(plan.tiling) for *_, times in sweeps for plan in times})

    def log_estimates(model):
        for problem, card, times in sweeps:
            yield np.log([cost.estimate(problem, it, card, model) for it in times])

    def unpack(x):
        constants = cost.Constants(*(START * np.exp(x[: len(START)])).tolist())
        return constants, dict(
            zip(tilings, np.exp(x[len(START) :]).reshape(-1, 3).tolist(), strict=True)
        )

    def residuals(x):
        found = [0.03 * x[: len(START)], 0.4 * x[len(START) :]]
        for (*_, times), estimates in zip(sweeps, log_estimates(unpack(x)), strict=True):
            measured = np.log(list(times.values()))
            weights = np.maximum(0.15, 1 - (measured - measured.min()) / np.log(CONTENDING))
            errors = estimates - measured
            # The order of a problem's plans matters more than their common level.
            found.append(weights * (errors - 0.7 * np.average(errors, weights=weights)))
        return np.concatenate(found)

    start = np.zeros(len(START) + 3 * len(tilings))
    return unpack(least_squares(residuals, start, loss="soft_l1", f_scale=0.05, max_nfev=14).x)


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
