"""The time of each labelled range of a trace in Chrome's format, less that of those inside it."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

Event = dict[str, Any]

_ON_DEVICE = ("kernel", "gpu_memcpy", "gpu_memset")
_LAUNCHES = ("cuda_runtime", "cuda_driver")


def _innermost(ranges: Sequence[Event]) -> Iterator[tuple[float, str | None]]:
    """Each moment at which the innermost range changes, and its label from then on."""
    still_open: list[Event] = []
    for entered in [*sorted(ranges, key=lambda it: (it["ts"], -it["dur"])), None]:
        while still_open:
            end = still_open[-1]["ts"] + still_open[-1]["dur"]
            if entered and entered["ts"] < end:
                break
            still_open.pop()
            yield end, still_open[-1]["name"] if still_open else None
        if entered:
            still_open.append(entered)
            yield entered["ts"], entered["name"]


def own_times(events: Sequence[Event], prefix: str, on_gpu: bool) -> dict[str, float]:
    """In microseconds, for the labels that start with `prefix`. On a GPU it is the time of the
    kernels and copies that were launched in the range."""
    ranges = [it for it in events if it.get("cat") == "user_annotation"]
    changes = [*_innermost([it for it in ranges if it["name"].startswith(prefix)])]
    times: dict[str | None, float] = Counter()  # type: ignore[assignment]
    if not on_gpu:
        for (start, label), (end, _) in pairwise(changes):
            times[label] += end - start
    launched = {
        it["args"]["correlation"]: it["ts"]
        for it in events
        if it.get("cat") in _LAUNCHES and on_gpu
    }
    moments, busy_until = [it[0] for it in changes], 0.0
    for work in sorted(
        (it for it in events if it.get("cat") in _ON_DEVICE), key=lambda it: it["ts"]
    ):
        # A kernel that was let start early waits for the one before, which is not its own time.
        start, end = max(work["ts"], busy_until), work["ts"] + work["dur"]
        if at := bisect_right(moments, launched.get(work["args"]["correlation"], -1)):
            times[changes[at - 1][1]] += max(end - start, 0)
        busy_until = max(busy_until, end)
    return {label: time for label, time in times.items() if label is not None}
