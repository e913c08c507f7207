"""How a race is run: the user's settings, and the size of a turn that follows from them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from speedtrap.core.errors import UsageError, unknown

BURST, CHAINED, SUSTAINED = REGIMES = "burst", "chained", "sustained"
"""A few calls after a rest, none overlapping the one before; the same calls back to back; and
calls back to back for long enough that the card reaches its power cap."""

_BURST_SECONDS = {"cuda": 2e-3, "cpu": 10e-3}
_LONGEST_BURST_SECONDS = 0.1
_SUSTAINED_SECONDS = 0.3
_MOST_SETS = 32
_MOST_SET_BYTES = {"cuda": 1 << 30, "cpu": 1 << 26}
_RING_BYTES = 1 << 28  # Several times any L2.


@dataclass(frozen=True)
class TurnPlan:
    """What each contender does in each round."""

    calls: int
    sets: int
    """Sets of inputs, used in rotation. In a burst each call has its own."""
    rest: float = 0.0
    lead_in: int = 0
    """Untimed calls just before the timed ones."""
    gated: bool = True
    """On a GPU, whether the stream is held until every call is queued: see blocking_kernel.py."""
    spaced: bool = False
    """On a GPU, whether calls are kept from overlapping: see spacer.py."""
    probed: bool = False
    """On a GPU, whether to look for other processes first: see gpu_contention.py."""


@dataclass(frozen=True)
class Method:
    regime: str
    repeat: int
    rest: float
    processes: int

    @classmethod
    def of(cls, regime: str, repeat: int | None, rest: float | None, processes: int) -> "Method":
        """Checks the settings, and fills in the regime's defaults."""
        if regime not in REGIMES:
            raise unknown("regime", regime, REGIMES)
        repeat = (8 if regime == SUSTAINED else 30) if repeat is None else repeat
        rest = (0.0 if regime == SUSTAINED else 0.025) if rest is None else rest
        if repeat < 1 or processes < 1:
            raise UsageError(f"{'repeat' if repeat < 1 else 'processes'} must be at least 1")
        if not 0 <= rest <= 60:
            raise UsageError(f"rest must be between 0 and 60 seconds, not {rest}")
        return cls(regime, repeat, rest, processes)

    def plan(self, device: str, set_bytes: int, seconds_a_call: Sequence[float]) -> TurnPlan:
        """One plan for all contenders, from a rough time of each."""
        fastest, slowest = max(min(seconds_a_call), 1e-7), max(*seconds_a_call, 1e-7)
        set_bytes = max(set_bytes, 1)
        if self.regime == SUSTAINED:
            calls = math.ceil(min(_SUSTAINED_SECONDS / fastest, 10 * _SUSTAINED_SECONDS / slowest))
            sets = min(math.ceil(_RING_BYTES / set_bytes), 8 * _MOST_SETS, calls)
            return TurnPlan(calls, sets, self.rest, lead_in=calls // 2, gated=False, probed=True)
        limits = (_LONGEST_BURST_SECONDS / slowest, _MOST_SET_BYTES[device] / set_bytes, _MOST_SETS)
        calls = max(1, min(math.ceil(_BURST_SECONDS[device] / fastest), int(min(limits))))
        return TurnPlan(calls, calls, self.rest, spaced=self.regime == BURST, probed=True)
