"""Results as rows and sentences, for the terminal, for pytest and for a notebook."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from html import escape
from itertools import groupby
from typing import TYPE_CHECKING, NamedTuple

from speedtrap.core.record import Finding, Record
from speedtrap.core.redaction import redact
from speedtrap.timing.stats import outcome

if TYPE_CHECKING:
    from speedtrap.workflows.jobs.check import CheckResult

LEGEND = "Speedups: = the same within the margin; ? inconclusive; * a baseline, not our kernel."
VERDICT_COLOURS = {"pass": "green", "fail": "red", "unjudged": "yellow"}
WORD_COLUMNS = ("kernel", "language", "verdict", "accumulation", "inputs", "throttling")
"""The others hold numbers."""
DETAILS = {
    "where": "where",
    "cause": "likely cause",
    "smallest": "smallest failing case",
    "repeat": "repeat it",
}
_OUTCOMES = {
    "faster": ("", "green"),
    "slower": ("", "red"),
    "same": ("=", ""),
    "inconclusive": ("?", ""),
}
_CSS_COLOURS = {"green": "#1a7f37", "red": "#d1242f", "yellow": "#9a6700"}


class Cell(NamedTuple):
    text: str
    colour: str = ""


def _figure(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:.{0 if value >= 1000 else 1 if value >= 100 else 2 if value >= 1 else 3}f}"


def _speedup(record: Record, baseline: str) -> Cell:
    if not (ratio := record.speedup.get(baseline)):
        return Cell("")
    decided = outcome(ratio, record.machine["device"], len(record.samples_us))
    mark, colour = _OUTCOMES["inconclusive" if record.disturbed else decided]
    return Cell(f"{mark}{ratio.median:.3f}×", colour)


def _cells(record: Record, baselines: Sequence[str], by_language: bool) -> dict[str, Cell]:
    time, sensors = record.time_us, record.telemetry
    memory_bound = not record.tflops or (record.roofline or {}).get("bound") == "memory"
    cells: dict[str, str | Cell] = {
        "kernel": record.kernel + "*" * record.baseline,
        "language": record.language if by_language else "",
        "verdict": Cell(record.verdict, VERDICT_COLOURS[record.verdict]),
        "µs": _figure(time.median) if time else "",
        "95% interval": f"{_figure(time.low)}–{_figure(time.high)}" if time else "",
        "TFLOPS": _figure(record.tflops),
        "GB/s": _figure(record.gbps) if memory_bound else "",
        "roofline": f"{record.roofline['share']:.0%}" if record.roofline else "",
        **{f"vs {name}": _speedup(record, name) for name in baselines},
        "peak MiB": "" if record.peak_bytes is None else _figure(record.peak_bytes / 2**20),
        "host µs": _figure(record.host_us) if record.machine["device"] == "cuda" else "",
        "loop µs": _figure(record.loop_us),
        "lines": str(record.extra.get("lines", "")),
        "+ shared": str(record.extra.get("shared_lines") or ""),
        "compile s": _figure(record.extra.get("compile_seconds")),
        "J/call": f"{sensors['energy_j']:.3g}" if "energy_j" in sensors else "",
        "accumulation": record.precision,
        "inputs": "given only" if record.given_only else "",
        "throttling": (", ".join(sensors["throttle"]) or "none") if sensors else "",
    }
    return {name: it if isinstance(it, Cell) else Cell(it) for name, it in cells.items()}


def race_title(first: Record) -> str:
    name = f" ({first.case.name})" if first.case.name else ""
    return f"{first.op} {first.case}{name} on {first.machine['card']}, {first.method['regime']}"


def race_rows(records: Sequence[Record], by_language: bool = False) -> list[dict[str, Cell]]:
    """For the records of one race. Columns with nothing to show are left out."""
    baselines = [record.kernel for record in records if record.baseline and record.time_us]
    rows = [_cells(record, baselines, by_language) for record in records]
    headers = [header for header in rows[0] if any(row[header].text for row in rows)]
    return [{header: row[header] for header in headers} for row in rows]


def finding_head(finding: Finding) -> str:
    return finding.kind + (
        f" [{finding.case}]" if finding.case and finding.kind != "unavailable" else ""
    )


def _finding_lines(findings: Iterable[Finding], prefix: str = "") -> Iterator[str]:
    for finding in findings:
        yield f"  {prefix}{finding_head(finding)}: {finding.message}".replace("\n", "\n    ")
        given = ((label, finding.details.get(key)) for key, label in DETAILS.items())
        yield from (f"    {label}: {text}" for label, text in given if text)


def check_summary(result: CheckResult) -> str:
    """What follows its verdict."""
    summary = (
        f"{result.kernel} ({result.op} on {result.device}, precision class "
        f"{result.precision}): {result.passed} of {result.cases} cases passed"
    )
    if result.inputs == "given":
        summary += " on the given inputs only"
    if result.dropped:
        summary += f" ({result.dropped} dropped as no evidence)"
    if result:
        summary += f", using at most {result.allowance_used:.0%} of the allowed error"
    return summary


def check_text(result: CheckResult) -> str:
    lines = [f"{result.verdict} {check_summary(result)}", *_finding_lines(result.findings)]
    return redact("\n".join(lines))


def _text(text: str) -> str:
    """Notebooks would take what lies between two dollar signs for mathematics."""
    return escape(redact(text)).replace("$", "<span>$</span>")


def _html(title: str, rows: Sequence[Mapping[str, Cell]], lines: Iterable[str]) -> str:
    def cell(it: Cell) -> str:
        style = f' style="color:{_CSS_COLOURS[it.colour]}"' if it.colour else ""
        return f"<td{style}>{_text(it.text)}</td>"

    head = "".join(f"<th>{_text(header)}</th>" for header in rows[0])
    body = "".join(f"<tr>{''.join(map(cell, row.values()))}</tr>" for row in rows)
    notes = _text("\n".join(lines))
    table = f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"
    return f"<p><b>{_text(title)}</b></p>{table}" + f"<pre>{notes}</pre>" * bool(notes)


def check_html(result: CheckResult) -> str:
    row = {
        "kernel": Cell(result.kernel),
        "verdict": Cell(result.verdict, VERDICT_COLOURS[result.verdict]),
        "cases passed": Cell(f"{result.passed} of {result.cases}"),
        "allowed error used": Cell(f"{result.allowance_used:.0%}" if result else ""),
        "precision class": Cell(result.precision),
        "inputs": Cell(result.inputs),
    }
    return _html(f"{result.op} on {result.device}", [row], _finding_lines(result.findings))


class Records(list[Record]):
    """What `bench` returns: a list that a notebook shows as tables."""

    def _repr_html_(self) -> str:
        tables = []
        for _, race in groupby(self, lambda it: (it.run, it.case, it.command)):
            records = [*race]
            lines = (
                line for it in records for line in _finding_lines(it.findings, f"{it.kernel}: ")
            )
            tables.append(_html(race_title(records[0]), race_rows(records), lines))
        return "".join(tables) + f"<p>{_text(LEGEND)}</p>"
