"""Chooses a plan: the one in the user's tuning table, or else the cheapest by estimate."""

import warnings
from collections.abc import Sequence
from functools import lru_cache

from speedtrap.ops.matmul.cuda.builds import cubin_for
from speedtrap.ops.matmul.cuda.native_planner import Ranked, can_run, rank_offered
from speedtrap.ops.matmul.cuda.problem import Card, Plan, Problem
from speedtrap.ops.matmul.cuda.table import table_path, tuned_plans


@lru_cache(256)  # Layers of one shape differ in signature, and each asks.
def ranked(problem: Problem, card: Card) -> Sequence[Ranked]:
    return rank_offered(problem, card)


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
