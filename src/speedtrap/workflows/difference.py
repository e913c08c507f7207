"""How two records of one case differ."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from speedtrap.core.case import Case
from speedtrap.core.record import Finding, Interval, Record, Verdict
from speedtrap.timing import stats


@dataclass
class Difference:
    """Between two kernels on one case."""

    op: str
    case: Case
    a: str
    b: str
    verdicts: tuple[Verdict, Verdict]
    a_us: float | None
    b_us: float | None
    outcome: stats.Outcome = "inconclusive"
    ratio: float | None = None
    """A's time over B's: above 1, B is the faster."""
    low: float | None = None
    high: float | None = None
    findings: list[Finding] = field(default_factory=list)

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


def difference_of(a: Record, b: Record, ratio: Callable[[], Interval]) -> Difference:
    a_us, b_us = (it.time_us.median if it.time_us else None for it in (a, b))
    found = Difference(a.op, a.case, a.kernel, b.kernel, (a.verdict, b.verdict), a_us, b_us)
    for record in (a, b):
        serious = (it for it in record.findings if it.severity != "note" or not record.time_us)
        found.findings += [replace(it, message=f"{record.kernel}: {it.message}") for it in serious]
    if a.time_us and b.time_us:
        interval, samples = ratio(), min(len(a.samples_us), len(b.samples_us))
        found.ratio, found.low, found.high = interval.median, interval.low, interval.high
        if not (a.disturbed or b.disturbed):
            found.outcome = stats.outcome(interval, a.machine.get("device", "cpu"), samples)
    if a.precision != b.precision:
        text = f"the precision classes differ: {a.precision} against {b.precision}"
        found.findings.append(Finding("precision", text, "warning"))
    return found
