"""The functions of the planner in ../planner, whose headers explain them. The C++ API uses it too.

The first call builds it.
"""

import struct
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from speedtrap.ops.matmul.cuda.planner_library import PLANNER, pack, unpack
from speedtrap.ops.matmul.cuda.problem import Card, Plan, Problem, Tiling


class Estimate(NamedTuple):
    """In microseconds, before the correction: the total, then its parts."""

    total: float
    multiplying: float
    feeding: float
    through_l2: float
    streaming: float
    around: float
    preparing: float


class Ranked(NamedTuple):
    microseconds: float
    plan: Plan


def plans(problem: Problem, card: Card, every_tiling: bool = False) -> list[Plan]:
    return unpack(Plan, PLANNER.ask("plans", problem, card, every_tiling))


def offered(kind: Problem, every_tiling: bool = False) -> list[Plan]:
    """One plan for each cubin that the planner may choose for some size."""
    return unpack(Plan, PLANNER.ask("offered", kind, every_tiling))


def can_run(problem: Problem, plan: Plan) -> bool:
    """Whether a stored plan suits the problem, even if it would not be offered for it."""
    try:
        return any(PLANNER.ask("can_run", problem, plan))
    except (struct.error, ValueError):  # A tuning table can hold anything.
        return False


def estimate(problem: Problem, plan: Plan, card: Card) -> Estimate:
    trial = pack(problem) + pack(plan) + pack(card)
    found: Estimate = unpack(Estimate, PLANNER.ask("estimates", trial, 1, None))[0]
    return found


def rank(
    problem: Problem,
    card: Card,
    candidates: Iterable[Plan],
    constants: bytes | None = None,
    networks: bytes | None = None,
) -> Sequence[Ranked]:
    """The plans worth a thought, the cheapest first. A fit passes its own arrays of doubles."""
    packed = [*map(pack, candidates)]
    answer = PLANNER.ask("rank", problem, card, b"".join(packed), len(packed), constants, networks)
    return unpack(Ranked, answer)


def rank_offered(problem: Problem, card: Card) -> Sequence[Ranked]:
    """`rank` of `plans`, without bringing hundreds of them to Python and back."""
    return unpack(Ranked, PLANNER.ask("choose", problem, card))


def workspace_bytes(tiling: Tiling, card: Card) -> int:
    """For Stream-K."""
    return int(unpack(int, PLANNER.ask("workspace_bytes", tiling, card))[0])
