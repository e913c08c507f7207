"""Decides whether a kernel's turns were disturbed, so that its time means little."""

from collections.abc import Sequence

from speedtrap.timing.stopwatch import Turn

_TOLERATED = 0.1
"""The share of disturbed turns that a median and its interval shrug off."""
_SCATTER, _NOISE_SECONDS = 1.5, 1e-6


def disturbance(processes: Sequence[Sequence[Turn]]) -> str | None:
    """The evidence, in words. `processes` holds a list of turns for each process.

    The scheduler does not see every neighbour: another virtual machine or hyperthread, or a CPU
    quota, shows only in that the usual turn is much slower than the fastest ones.
    """
    turns = [turn for process in processes for turn in process]
    hit = sum(turn.disturbed for turn in turns)
    if hit > _TOLERATED * len(turns):
        return f"other processes were in the way in {hit} of its {len(turns)} turns"
    for process in processes:
        times = sorted(turn.seconds for turn in process)
        fast, usual = times[len(times) // 10], times[(len(times) - 1) // 2]
        if usual > _SCATTER * fast + _NOISE_SECONDS:
            return f"its usual turn took {usual / fast:.1f} times as long as its fastest ones"
    return None
