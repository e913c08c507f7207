"""Which attempt to go on from: the best, a runner-up, the least alike, or a failure to repair."""

import random
import re
from collections.abc import Iterable
from functools import lru_cache

from speedtrap.workflows.evolve.experiment import Attempt, Experiment

_ELITE = 8
_REPAIRS = 2
"""Failures in a line of descent after which it is given up."""


def score(attempt: Attempt) -> float:
    """Its speedup over PyTorch in its own race, which unlike a time compares across cards."""
    record = attempt.record
    if not record or record.verdict != "pass" or not record.speedup:
        return 0.0
    if attempt.final and attempt.final.verdict != "pass":
        return 0.0
    return next(iter(record.speedup.values())).median


def ranking(attempts: Iterable[Attempt]) -> list[Attempt]:
    """Those that passed, best first. A source counts once, as it was first timed."""
    first: dict[str | None, Attempt] = {}
    for attempt in attempts:
        first.setdefault(attempt.source, attempt)
    return sorted(filter(score, first.values()), key=score, reverse=True)


@lru_cache(maxsize=4 * _ELITE)
def _shingles(source: str) -> set[tuple[str, ...]]:
    tokens = re.findall(r"\w+|\S", source)
    return set(zip(tokens, tokens[1:], tokens[2:], strict=False))


def distance(one: str, other: str) -> float:
    """The share of three-token runs that only one of two sources has."""
    left, right = _shingles(one), _shingles(other)
    return len(left ^ right) / max(1, len(left | right))


def least_alike(experiment: Experiment, parent: Attempt) -> Attempt | None:
    """Of the best few, the one that differs most from `parent`."""
    source = experiment.source_of(parent)
    others = [it for it in ranking(experiment.judged())[:_ELITE] if it.source != parent.source]
    return max(others, key=lambda it: distance(source, experiment.source_of(it)), default=None)


def _repairable(experiment: Experiment, attempt: Attempt) -> bool:
    if attempt.source is None or score(attempt):
        return False
    for _ in range(_REPAIRS):
        if attempt.parent is None or score(attempt := experiment.attempts[attempt.parent]):
            return True
    return False


def choose_parent(experiment: Experiment, chance: random.Random) -> Attempt | None:
    """None means to start afresh."""
    judged = experiment.judged()
    ranked = ranking(judged)
    if judged and _repairable(experiment, judged[-1]) and (not ranked or chance.random() < 0.5):
        return judged[-1]
    if not ranked:
        return None
    draw = chance.random()
    if draw < 0.6:
        return ranked[0]
    if draw < 0.8:
        return chance.choice(ranked[: _ELITE // 2])
    return least_alike(experiment, ranked[0]) or ranked[0]
