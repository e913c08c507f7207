"""`tune`: search the GEMM's plans on a user's own shapes and card, and store the fastest."""

import statistics
import time
from collections.abc import Iterator, Sequence
from datetime import datetime, timezone
from functools import cache
from pathlib import Path
from typing import Any

from speedtrap.core.case import Case
from speedtrap.core.dtypes import FULL_PRECISION
from speedtrap.core.errors import LaunchError, Unavailable, UsageError
from speedtrap.core.op import Inputs, Op
from speedtrap.judge.expectation import Expectation
from speedtrap.judge.settings import full_precision
from speedtrap.library.kernels import obstacle
from speedtrap.library.launch_cache import forget_launches
from speedtrap.ops.matmul.cuda.builds import cubin_for
from speedtrap.ops.matmul.cuda.native_planner import plans as possible_plans
from speedtrap.ops.matmul.cuda.native_planner import rank
from speedtrap.ops.matmul.cuda.planner import ranked
from speedtrap.ops.matmul.cuda.problem import Plan
from speedtrap.ops.matmul.cuda.table import read_table, store_plan, table_path
from speedtrap.ops.registry import get_kernel, get_op
from speedtrap.timing import stats
from speedtrap.timing.method import BURST, Method
from speedtrap.timing.race import turn_order
from speedtrap.timing.stopwatch import GpuStopwatch
from speedtrap.toolchains.parallel import build_ahead
from speedtrap.workflows.cases import CaseOptions, check_fits
from speedtrap.workflows.machine import require
from speedtrap.workflows.progress import Progress, silent

OPS = ("matmul", "linear", "swiglu", "scaled_matmul")

_MOST_TRIED = 24
_BANDS = (2, 4, 8, 16)


class Bench:
    """One case of one op, which can be run and timed under any plan."""

    def __init__(self, op: Op, case: Case, seed: int) -> None:
        self._op, self._case, self._seed = op, case, seed
        kernel: Any = get_kernel(op.name, "hopper").program.load()
        self._run, self.under = kernel, cache(kernel.with_tuning)
        if not (decisions := kernel.steps(self._inputs(0)).notes):
            raise UsageError(f"{case} is empty, so there is nothing to tune")
        self.problem, self.card, *_ = decisions[0]
        everything = possible_plans(self.problem, self.card, every_tiling=True)
        self._ranked = rank(self.problem, self.card, everything)
        self._stopwatch = GpuStopwatch(lambda *inputs: self._run(*inputs))

    def _inputs(self, index: int) -> Inputs:
        return self._op.make_inputs(self._case, self._seed + index, "cuda")

    def candidates(self) -> list[Plan]:
        """Built, and the cost model's own choice first."""
        best = [ranked(self.problem, self.card)[0], *self._ranked]
        plans = [*dict.fromkeys(plan for _, plan in best)][:_MOST_TRIED]
        build_ahead((cubin_for(self.problem, plan) for plan in plans), f"tuning {self._case}")
        return plans

    def race(self, plans: Sequence[Plan], rounds: int) -> list[list[float]]:
        """The microseconds of each plan in each round."""
        seconds = self._ranked[0][0] / 1e6
        turn = Method.of(BURST, rounds, 0, 1).plan(
            "cuda", self._op.bytes(self._case), [2 * seconds]
        )
        sets = [self._inputs(index) for index in range(turn.sets)]
        times: list[list[float]] = [[] for _ in plans]
        for _, index in turn_order(range(len(plans)), rounds, self._seed):
            self._run = self.under(plans[index])
            if not times[index]:
                self._run(*sets[0])
            times[index].append(self._stopwatch.turn(sets, turn).seconds * 1e6)
            time.sleep(min(0.05, 4 * turn.calls * seconds))
        return times

    def fastest(self, plans: Sequence[Plan]) -> Plan:
        medians = map(statistics.median, self.race(plans, rounds=5))
        return min(zip(medians, plans, strict=True))[1]

    def judge(self, plan: Plan) -> None:
        expectation = Expectation(self._op, self._case, self._seed, "cuda")
        output = self.under(plan)(*self._inputs(0))
        for finding in expectation.compare([output], FULL_PRECISION).conclude():
            raise LaunchError(f"{plan} is wrong on {self._case}: {finding.message}")


def _search(bench: Bench) -> tuple[Plan, dict[str, Any]]:
    """The winner must beat the cost model's choice in a race of their own, or that choice stays."""
    plans = bench.candidates()
    best = bench.fastest(plans)
    best = bench.fastest([best, *(best._replace(band=band) for band in _BANDS)])
    untuned, tuned = bench.race([plans[0], best], rounds=15)
    if stats.outcome(stats.speedup([untuned], [tuned]), "cuda", len(tuned)) != "faster":
        best, tuned = plans[0], untuned
    bench.judge(best)
    return best, {
        "description": str(best),
        "tried": len(plans) + len(_BANDS),
        "time_us": round(statistics.median(tuned), 3),
        "untuned_us": round(statistics.median(untuned), 3),
    }


def tune(
    op: str, options: CaseOptions, table: Path | None, seed: int, progress: Progress = silent
) -> Iterator[dict[str, Any]]:
    """Yields each line of the table as it is stored."""
    problem, table = get_op(op), table or table_path()
    if op not in OPS:
        raise UsageError(f"{op} has nothing to tune; choose from {', '.join(OPS)}")
    if not (cases := options.cases(problem, problem.default_dtype("cuda"))):
        raise UsageError("name the shapes to tune with --shapes, --shape, --suite or --from-model")
    read_table(table)  # Never append to some other kind of file.
    require("cuda")
    if reason := obstacle(get_kernel(op, "hopper"), "cuda"):
        raise Unavailable(f"the kernel to tune cannot run here: {reason}")
    check_fits(problem, cases, "cuda")
    for index, case in enumerate(cases):
        progress(f"tuning {case}", index / len(cases))
        with full_precision():
            bench = Bench(problem, case, seed)
            plan, figures = _search(bench)
        created = datetime.now(timezone.utc).isoformat(timespec="seconds")
        notes = {"op": op, "case": str(case), "regime": BURST, **figures, "created": created}
        line = store_plan(table, bench.card, bench.problem, plan, **notes)
        forget_launches()
        yield line
