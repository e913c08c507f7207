"""Measures how long this process's threads were kept off the cores by other processes."""

import os
from contextlib import suppress
from time import perf_counter, process_time

_WAKE_UP_SECONDS = 2e-4
"""A sleeping thread may take this long to get a core even on an idle machine."""


def _scheduler_counts() -> dict[str, tuple[float, int]]:
    """For each thread: the seconds that it has waited for a core, and how often it got one."""
    counts = {}
    with suppress(OSError):
        for thread in os.listdir("/proc/self/task"):
            with suppress(OSError), open(f"/proc/self/task/{thread}/schedstat", "rb") as file:
                _, waited_ns, runs = map(int, file.read().split())
                counts[thread] = waited_ns / 1e9, runs
    return counts


class CoreWait:
    """Counts from its creation. It reads 0 on a system that keeps no scheduler statistics."""

    def __init__(self) -> None:
        self._counts = _scheduler_counts()
        self._started, self._used = perf_counter(), process_time()

    def share(self) -> float:
        """The part of the time so far that the worst-hit thread has spent waiting."""
        elapsed, used = perf_counter() - self._started, process_time() - self._used
        waits = []
        for thread, (waited, runs) in _scheduler_counts().items():
            waited_before, runs_before = self._counts.get(thread, (0.0, 0))
            if runs > runs_before:
                waits.append(waited - waited_before - (runs - runs_before) * _WAKE_UP_SECONDS)
        longest = max(waits, default=0.0)
        if waits and len(waits) > (cores := len(os.sched_getaffinity(0))):
            # More threads than cores wait for each other, and that is the kernel's own cost.
            longest = min(longest, cores * elapsed - used)
        return min(max(longest / elapsed, 0.0), 1.0)
