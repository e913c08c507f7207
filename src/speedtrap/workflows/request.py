"""What a command was asked to do, as a few small frozen objects.

A field has the name of its command-line option, which is how `from_keywords` finds its place.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from speedtrap.core.errors import UsageError, unknown
from speedtrap.core.record import ALL_INPUTS, GIVEN_INPUTS
from speedtrap.formats.spec import Assignments, ProblemSpec, choose_problem, combinations
from speedtrap.timing.method import BURST, Method
from speedtrap.workflows.cases import CaseOptions, many

DEFAULT_TIMEOUT = 120.0
MOST_ROUNDS = 100_000
EXECUTORS = ("local", "ray")


@dataclass(frozen=True)
class ProblemOptions:
    """What is to be computed. With neither an op nor a problem, the kernels tell."""

    op: str | None = None
    problem: str | Path | None = None
    set: Assignments = None
    workloads: str | Path | None = None
    backward: bool = False


@dataclass(frozen=True)
class JudgeOptions:
    """Where kernels run, and by which rules."""

    device: str | None = None
    precision: str | None = None
    inputs: str = ALL_INPUTS
    no_library: bool = False
    seed: int = 0
    timeout: float = DEFAULT_TIMEOUT

    def __post_init__(self) -> None:
        if self.inputs not in (ALL_INPUTS, GIVEN_INPUTS):
            raise unknown("choice of --inputs", self.inputs, (ALL_INPUTS, GIVEN_INPUTS))
        if not 0 < self.timeout <= 86400:
            raise UsageError(
                f"timeout must be above 0 and at most 86400 seconds, not {self.timeout}"
            )

    def flags(self, device: str) -> dict[str, Any]:
        """Those that a command needs to repeat a verdict reached on `device`."""
        return {
            "device": device,
            "precision": self.precision,
            "inputs": None if self.inputs == ALL_INPUTS else self.inputs,
            "no-library": self.no_library,
            "seed": self.seed,
        }


@dataclass(frozen=True)
class CheckOptions:
    only: bool = False
    huge: bool | None = None
    sanitize: bool = False


@dataclass(frozen=True)
class RaceOptions:
    """Who races beside the named kernels, and how they are timed."""

    baseline: str | Sequence[str] | None = None
    max_autotune: bool = False
    all: bool = False
    by_language: bool = False
    regime: str = BURST
    repeat: int | None = None
    rest: float | None = None
    processes: int = 1

    def __post_init__(self) -> None:
        if (rounds := self.method.repeat * self.processes) > MOST_ROUNDS:
            raise UsageError(f"{rounds:,} rounds are more than the limit of {MOST_ROUNDS:,}")

    @property
    def method(self) -> Method:
        return Method.of(self.regime, self.repeat, self.rest, self.processes)


@dataclass(frozen=True)
class RunOptions:
    """Where the jobs run, and where their records go."""

    executor: str | None = None
    """None runs every job in the calling process."""
    address: str | None = None
    out: str | Path | None = None
    resume: bool = False

    def __post_init__(self) -> None:
        if self.executor not in (None, *EXECUTORS):
            raise unknown("executor", str(self.executor), EXECUTORS)
        if self.address is not None and self.executor != "ray":
            raise UsageError("--address names a Ray cluster, so it needs --executor ray")
        if self.resume and self.out is None:
            raise UsageError("--resume needs the --out file of the run to go on with")


@dataclass(frozen=True)
class Request:
    kernels: tuple[str, ...] = ()
    """Names, files or `REV:path`, as the user gave them."""
    problem: ProblemOptions = field(default_factory=ProblemOptions)
    cases: CaseOptions = field(default_factory=CaseOptions)
    judge: JudgeOptions = field(default_factory=JudgeOptions)
    check: CheckOptions = field(default_factory=CheckOptions)
    race: RaceOptions = field(default_factory=RaceOptions)
    run: RunOptions = field(default_factory=RunOptions)

    @classmethod
    def from_keywords(cls, kernel: Any = None, **options: Any) -> "Request":
        """Sorts the keywords of a command, or of a public function, into their groups."""
        groups = {
            name: type(group)(**_take(options, group))
            for name, group in vars(cls()).items()
            if name != "kernels"
        }
        if options:
            raise TypeError(f"unexpected keyword argument {next(iter(options))!r}")
        return cls(tuple(map(str, many(kernel))), **groups)

    def but(self, **changes: Any) -> "Request":
        """With some options changed, whichever group they are in."""
        current = {
            name: value
            for group in vars(self).values()
            if group is not self.kernels
            for name, value in vars(group).items()
        }
        return self.from_keywords(**{"kernel": self.kernels, **current, **changes})

    def each_setting(self) -> list["Request"]:
        """One request for each combination of the values of `--set`."""
        return [
            replace(self, problem=replace(self.problem, set=values))
            for values in combinations(self.problem.set, "--set")
        ]

    def problem_spec(self) -> ProblemSpec:
        """Needs a single value for each name of `--set`: see `each_setting`."""
        spec = choose_problem(self.problem.op, self.problem.problem, self.problem.set, self.kernels)
        workloads = self.problem.workloads and str(Path(self.problem.workloads).absolute())
        backward, inputs = self.problem.backward, self.judge.inputs
        return replace(spec, inputs=inputs, backward=backward, workloads=workloads or None)


def _take(options: dict[str, Any], group: Any) -> Mapping[str, Any]:
    """Removes and returns the options that are fields of `group`."""
    return {it.name: options.pop(it.name) for it in fields(group) if it.name in options}
