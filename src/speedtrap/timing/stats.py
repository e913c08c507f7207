"""Medians with distribution-free intervals, and what a ratio of times may be called."""

import math
import statistics
from collections.abc import Sequence
from typing import Literal

from speedtrap.core.record import Interval

Outcome = Literal["faster", "slower", "same", "inconclusive"]

MARGIN = {"cuda": 0.005, "cpu": 0.05}
OFFSET_US = {"cuda": 0.4, "cpu": 0.0}
"""Each process's launches take a fixed time more or less than another's, which no number of
rounds averages out."""
FEWEST_SAMPLES = 6
"""With fewer, not even the whole range covers the median 95 times in 100."""


def median_interval(samples: Sequence[float]) -> Interval:
    """The narrowest pair of order statistics that covers the median with 95% confidence."""
    ordered, count = sorted(samples), len(samples)
    trimmed, tail = 0, 1
    while 40 * (tail + math.comb(count, trimmed + 1)) <= 2**count:
        trimmed += 1
        tail += math.comb(count, trimmed)
    return Interval(statistics.median(ordered), ordered[trimmed], ordered[-1 - trimmed])


def pooled_interval(groups: Sequence[Sequence[float]]) -> Interval:
    """Over several processes: widened to hold each one's median, since they differ as wholes."""
    pooled = median_interval([sample for group in groups for sample in group])
    medians = [statistics.median(group) for group in groups]
    return Interval(pooled.median, min(pooled.low, *medians), max(pooled.high, *medians))


def speedup(
    baseline: Sequence[Sequence[float]], kernel: Sequence[Sequence[float]], offset: float = 0.0
) -> Interval:
    """From the ratios of times taken in the same round. Each argument holds a list a process.
    The interval allows for a constant `offset` between the two, in the unit of the times."""
    pairs = (zip(slow, fast, strict=True) for slow, fast in zip(baseline, kernel, strict=True))
    ratio = pooled_interval([[slow / fast for slow, fast in group] for group in pairs])
    doubt = 1 + offset / min(pooled_interval(it).median for it in (baseline, kernel))
    return Interval(ratio.median, ratio.low / doubt, ratio.high * doubt)


def outcome(ratio: Interval, device: str, samples: int) -> Outcome:
    """`faster` and `slower` need the whole interval beyond the margin; `same`, within it."""
    upper, lower = 1 + MARGIN[device], 1 / (1 + MARGIN[device])
    if samples < FEWEST_SAMPLES:
        return "inconclusive"
    if ratio.low > upper:
        return "faster"
    if ratio.high < lower:
        return "slower"
    return "same" if lower <= ratio.low and ratio.high <= upper else "inconclusive"
