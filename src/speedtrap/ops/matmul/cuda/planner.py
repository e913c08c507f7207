"""Chooses a plan: the one in the user's tuning table, or else the cheapest by estimate."""

import warnings
from collections.abc import Iterable, Sequence
from functools import lru_cache

from speedtrap.ops.matmul.cuda import correction
from speedtrap.ops.matmul.cuda.builds import cubin_for
from speedtrap.ops.matmul.cuda.candidates import can_run, plans
from speedtrap.ops.matmul.cuda.cost import FITTED, Constants, Work, estimate
from speedtrap.ops.matmul.cuda.problem import Card, Plan, Problem
from speedtrap.ops.matmul.cuda.table import table_path, tuned_plans

NEAR = 1.4
"""A plan has a chance if its first estimate is within this factor of the least."""


def rank(
    problem: Problem,
    card: Card,
    offered: Iterable[Plan],
    constants: Constants = FITTED,
    layers: correction.Layers | None = None,
) -> Sequence[tuple[float, Plan]]:
    """The plans worth a thought, each with its estimate in microseconds, the cheapest first."""
    estimates = sorted((estimate(problem, plan, card, constants), plan) for plan in offered)
    if problem.dtype not in ("bf16", "fp16"):  # The correction has seen no other.
        return [(it.total, plan) for it, plan in estimates]
    near = [(it, plan) for it, plan in estimates if it.total <= NEAR * estimates[0][0].total]
    rows = [correction.features(Work(problem, plan, card), it) for it, plan in near]
    factors = correction.factors(rows, layers)
    return sorted(
        (it.total * factor, plan) for (it, plan), factor in zip(near, factors, strict=True)
    )


@lru_cache(256)  # Layers of one shape differ in signature, and each asks.
def ranked(problem: Problem, card: Card) -> Sequence[tuple[float, Plan]]:
    return rank(problem, card, plans(problem, card))


def choose_plan(problem: Problem, card: Card) -> tuple[Plan, str]:
    """The plan, and the reason for it."""
    if tuned := tuned_plans().get((card.name, problem)):
        suits = can_run(problem, tuned)
        if not (fault := cubin_for(problem, tuned).missing() if suits else "tune again"):
            return tuned, f"`speedtrap tune` found it the fastest on this card ({table_path()})"
        warnings.warn(f"the tuned plan {tuned} cannot run: {fault}", stacklevel=2)
    (best_us, best), *others = candidates = ranked(problem, card)
    reason = f"the cost model expects {best_us:.1f} µs, the least of {len(candidates)} plans"
    return best, reason + (f"; next is {others[0][1]} at {others[0][0]:.1f} µs" if others else "")
