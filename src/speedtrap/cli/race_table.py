"""Shows the records of one race as a table."""

from collections.abc import Sequence

from rich.text import Text

from speedtrap.cli.output import VERDICT_STYLES, plain, show, show_findings, show_table
from speedtrap.core.record import Record
from speedtrap.timing.stats import outcome

_OUTCOMES = {
    "faster": ("", "green"),
    "slower": ("", "red"),
    "same": ("=", ""),
    "inconclusive": ("?", ""),
}
LEGEND = "Speedups: = the same within the margin; ? inconclusive; * a baseline, not our kernel."


def _figure(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:.{0 if value >= 1000 else 1 if value >= 100 else 2 if value >= 1 else 3}f}"


def _speedup(record: Record, baseline: str) -> Text:
    if not (ratio := record.speedup.get(baseline)):
        return plain("")
    decided = outcome(ratio, record.machine["device"], len(record.samples_us))
    mark, style = _OUTCOMES["inconclusive" if record.disturbed else decided]
    return plain(f"{mark}{ratio.median:.3f}×", style)


def _cells(record: Record, baselines: Sequence[str], by_language: bool) -> dict[str, str | Text]:
    time, sensors = record.time_us, record.telemetry
    memory_bound = not record.tflops or (record.roofline or {}).get("bound") == "memory"
    return {
        "kernel": record.kernel + "*" * record.baseline,
        "language": record.language if by_language else "",
        "verdict": plain(record.verdict, VERDICT_STYLES[record.verdict]),
        "µs": _figure(time.median) if time else "",
        "95% interval": f"{_figure(time.low)}–{_figure(time.high)}" if time else "",
        "TFLOPS": _figure(record.tflops),
        "GB/s": _figure(record.gbps) if memory_bound else "",
        "roofline": f"{record.roofline['share']:.0%}" if record.roofline else "",
        **{f"vs {name}": _speedup(record, name) for name in baselines},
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


def show_race(records: Sequence[Record], by_language: bool = False) -> None:
    """Columns with nothing to show are left out."""
    first = records[0]
    name = f" ({first.case.name})" if first.case.name else ""
    where = f"{first.machine['card']}, {first.method['regime']}"
    show(plain(f"{first.op} {first.case}{name} on {where}", "bold"))
    baselines = [record.kernel for record in records if record.baseline and record.time_us]
    rows = [_cells(record, baselines, by_language) for record in records]
    headers = [header for header in rows[0] if any(str(row[header]) for row in rows)]
    words = ("kernel", "language", "verdict", "accumulation", "inputs", "throttling")
    numbers = [header for header in headers if header not in words]
    show_table(headers, ([row[header] for header in headers] for row in rows), numbers)
    for record in records:
        show_findings(record.findings, f"{record.kernel}: ")
    show("")
