"""What the pages show: records, grouped by problem, kernel and contest."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from speedtrap.core.case import Case
from speedtrap.core.record import Finding, Interval, Record
from speedtrap.records.blobs import Blobs

NATIVE, COMPILED = "torch", "torch_compile"
"""The two baselines that every problem has."""


def in_package(files: Iterable[str]) -> bool:
    """Whether the first file of a record's `source` or `problem` is part of speedtrap itself."""
    return next(iter(files), "").startswith(("ops/", "native/"))


@dataclass(eq=False, slots=True)
class Result:
    """A record, with the folder that holds its large parts."""

    record: Record
    blobs: Blobs
    rounds: int
    label: str
    """The kernel's name in its race, where the second of one name is `name#2`."""
    rivals: dict[str, Result] = field(default_factory=dict)
    """The baselines of the same race, by label."""

    @property
    def card(self) -> str:
        machine = self.record.machine
        card = str(machine.get("card") or "Unknown card")
        threads = machine.get("threads")
        return f"{card}, {threads} thread{'s' * (threads != 1)}" if threads else card

    @property
    def device(self) -> str:
        return "cuda" if self.record.machine.get("device") == "cuda" else "cpu"

    @property
    def revision(self) -> tuple[str, ...]:
        return tuple(self.record.source.values())

    @property
    def experiment(self) -> dict[str, Any] | None:
        return self.record.extra.get("experiment")

    @property
    def reason(self) -> Finding:
        """Why it did not pass."""
        findings = self.record.findings
        errors = [it for it in findings if it.severity == "error"]
        return (errors or findings or [Finding(self.record.verdict, "no reason was recorded")])[0]


@dataclass(eq=False, slots=True)
class Entry:
    """One kernel in one contest."""

    kernel: Contender
    contest: Contest
    result: Result
    """The one that counts."""
    history: list[Result]
    """All of them, oldest first."""
    fault: Result | None = None
    """The failure, here or on another case, that keeps it out of the ranking."""
    rank: int | None = None
    place: int = 0
    """Its index in its ranking."""
    tied: bool = False
    url: str = ""
    """Of a page of its own, or of the kernel's if that has no other entry."""

    @property
    def time(self) -> Interval:
        assert self.result.record.time_us
        return self.result.record.time_us

    @property
    def ranking(self) -> list[Entry]:
        return self.contest.rankings[self.kernel.record.precision]


@dataclass(eq=False, slots=True)
class Contest:
    """Results that may be compared: one problem, card, case and regime.

    Each card's verdicts that came with no race share one contest, which has no case.
    """

    card: str
    case: Case | None
    regime: str
    anchor: str
    url: str = ""
    entries: list[Entry] = field(default_factory=list)
    rankings: dict[str, list[Entry]] = field(default_factory=dict)
    """By precision class, the highest class first."""
    unranked: list[Entry] = field(default_factory=list)

    @property
    def ranked(self) -> list[Entry]:
        return [entry for ranking in self.rankings.values() for entry in ranking]

    @property
    def order(self) -> tuple[Any, ...]:
        """Its place in a list of cases: like with like, and then by size."""
        if not (case := self.case):
            return self.card, True
        size = math.prod(case.shape.values())
        return self.card, False, self.regime, case.dtype, str(case.suite), size


@dataclass(eq=False, slots=True)
class Contender:
    """A kernel, as its records describe it."""

    problem: Problem
    url: str
    latest: Result
    variant: str = ""
    """Tells it from other kernels of its name."""
    entries: list[Entry] = field(default_factory=list)
    parent: Contender | None = None
    children: list[Contender] = field(default_factory=list)
    experiment: Experiment | None = None

    @property
    def record(self) -> Record:
        return self.latest.record

    @property
    def name(self) -> str:
        return self.latest.record.kernel


@dataclass(eq=False, slots=True)
class Problem:
    name: str
    level: str | None
    task: str | None
    built_in: bool
    url: str
    latest: Result
    variant: str = ""
    """Tells it from other problems of its name."""
    kernels: list[Contender] = field(default_factory=list)
    cards: dict[str, list[Contest]] = field(default_factory=dict)
    """Each card's contests, the one with the most kernels first."""
    experiments: list[Experiment] = field(default_factory=list)


@dataclass(eq=False, slots=True)
class Attempt:
    number: int
    parent: int | None
    entry: Entry
    result: Result


@dataclass(eq=False, slots=True)
class Experiment:
    name: str
    url: str
    problem: Problem
    attempts: dict[int, Attempt] = field(default_factory=dict)
    final: Attempt | None = None
    """The winner, judged and timed again on fresh inputs."""
