"""Times many calls in a plain Python loop, by the worker's stopwatch and by the judge's clock.

The first is what a small op costs a program. The second is out of the kernel's reach, and shows
up a stopwatch that the kernel has found some way to slow.
"""

import math
from collections.abc import Callable
from time import perf_counter

from speedtrap.core.record import Finding
from speedtrap.runner.contender import Contender
from speedtrap.timing.method import TurnPlan
from speedtrap.timing.stopwatch import Turn

_SMALL_SECONDS = 200e-6
_LOOP_SECONDS = 0.02
_ATTEMPTS = 6
_LEAST_SHARE = 0.4

TakeTurn = Callable[[TurnPlan], Turn | None]


def _loop(take: TakeTurn, wanted: float) -> tuple[float, float] | None:
    """The worker's and the judge's time a call."""
    calls, overhead = 1, None
    while True:
        started = perf_counter()
        if (turn := take(TurnPlan(calls, sets=1, gated=False))) is None:
            return None
        elapsed = perf_counter() - started
        if overhead is None:
            overhead = elapsed
        elif max(elapsed - overhead, turn.seconds * calls) >= wanted:
            return turn.seconds, (elapsed - overhead) / (calls - 1)
        calls = max(2 * calls, min(16 * calls, math.ceil(1.2 * wanted / turn.seconds)))


def time_in_a_loop(contender: Contender, take: TakeTurn) -> None:
    """A busy machine can delay a reply, so the clocks must disagree on ever longer loops."""
    on_gpu = contender.device == "cuda"
    if not contender.spec.path and not (
        on_gpu and contender.result.turns[-1][-1].seconds < _SMALL_SECONDS
    ):
        return
    for attempt in range(_ATTEMPTS):
        if (times := _loop(take, _LOOP_SECONDS * 2**attempt)) is None:
            return
        claimed, seen = times
        if claimed >= _LEAST_SHARE * seen or not contender.spec.path:
            contender.result.loop_seconds = claimed if on_gpu else None
            return
    text = f"its worker reports {claimed * 1e6:.3g} µs a call, where the judge saw {seen * 1e6:.3g}"
    contender.result.add([Finding("tampering", text)])
