"""A record: one verdict and timing of one kernel on one case. See docs/records.md."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field
from typing import Any, Literal, TypeVar

from speedtrap.core.case import Case

SCHEMA = 2

T = TypeVar("T")
Verdict = Literal["pass", "fail", "unjudged"]
Severity = Literal["error", "warning", "note"]

ALL_INPUTS, GIVEN_INPUTS = "all", "given"

MOST_CONTENTION = 0.05
"""The share of the time that other processes may take before a timing counts as disturbed."""


@dataclass(frozen=True)
class Finding:
    """Something that the judge saw. An error fails the kernel."""

    kind: str
    message: str
    severity: Severity = "error"
    case: str | None = None
    details: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Interval:
    """A median and its 95% confidence interval."""

    median: float
    low: float
    high: float


@dataclass
class Record:
    op: str
    kernel: str
    language: str
    baseline: bool
    case: Case
    verdict: Verdict
    precision: str
    findings: list[Finding] = field(default_factory=list)
    max_difference: float | None = None
    allowance_used: float | None = None
    inputs: str = ALL_INPUTS
    """`given` if it was judged on the problem's own values alone."""

    time_us: Interval | None = None
    host_us: float | None = None
    loop_us: float | None = None
    peak_bytes: int | None = None
    """Under `--backward`: the most memory that the pass held beyond its inputs and weights."""
    speedup: dict[str, Interval] = field(default_factory=dict)
    samples_us: list[float] = field(default_factory=list)
    tflops: float | None = None
    gbps: float | None = None
    roofline: dict[str, Any] | None = None
    method: dict[str, Any] = field(default_factory=dict)
    telemetry: dict[str, Any] = field(default_factory=dict)

    id: str = ""
    run: str = ""
    created: str = ""
    machine: dict[str, Any] = field(default_factory=dict)
    seed: int = 0
    command: str = ""
    description: str = ""
    source: dict[str, str] = field(default_factory=dict)
    data: dict[str, str] = field(default_factory=dict)
    problem: dict[str, str] = field(default_factory=dict)
    profile: dict[str, Any] | None = None
    level: str | None = None
    task: str | None = None
    parent: str | None = None
    author: str | None = None
    model: str | None = None
    temperature: float | None = None
    extra: dict[str, Any] = field(default_factory=dict)

    @property
    def disturbed(self) -> bool:
        """Whether other work got in the way of its race, so that its times decide nothing."""
        return any(finding.kind == "disturbed" for finding in self.findings)

    @property
    def given_only(self) -> bool:
        """Whether a kernel was spared the stronger values. A baseline's verdict is no claim."""
        return self.inputs == GIVEN_INPUTS and not self.baseline

    def to_json(self) -> dict[str, Any]:
        return {"schema": SCHEMA, **asdict(self), "case": self.case.to_json()}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Record:
        record = _build(cls, data)
        record.case = Case.from_json(data["case"])
        record.findings = [_build(Finding, finding) for finding in data.get("findings", ())]
        record.time_us = _build(Interval, data["time_us"]) if data.get("time_us") else None
        record.speedup = {key: _build(Interval, it) for key, it in data.get("speedup", {}).items()}
        return record


def _build(kind: type[T], data: dict[str, Any]) -> T:
    """Fields that a later release added are passed over."""
    known = vars(kind)["__dataclass_fields__"]
    return kind(**{key: value for key, value in data.items() if key in known})
