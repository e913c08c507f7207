"""Shows a record's profile."""

from collections.abc import Sequence
from typing import Any

from speedtrap.cli.output import plain, show, show_table
from speedtrap.core.record import Record

_LAUNCH_COLUMNS = {
    "time_us": "µs",
    "stream": "stream",
    "grid": "grid",
    "block": "block",
    "registers": "registers",
    "shared_bytes": "shared B",
    "spill_bytes": "spilled B",
}
_COUNTER_COLUMNS = {
    "compute_percent": "compute %",
    "dram_percent": "DRAM %",
    "tensor_percent": "tensor cores %",
    "l2_hit_percent": "L2 hits %",
    "occupancy_percent": "occupancy %",
    "bank_conflicts": "bank conflicts",
    "local_sectors_stored": "local stores",
}
_MOST_ROWS = 40
_NAME_WIDTH = 56


def _cell(value: Any) -> str:
    if isinstance(value, list):
        return "×".join(map(str, value))
    return "?" if value is None else f"{value:,.1f}" if isinstance(value, float) else f"{value:,}"


def _table(title: str, rows: Sequence[dict[str, Any]], columns: dict[str, str]) -> None:
    cells = (
        [row["name"].removeprefix("void ")[:_NAME_WIDTH] + "*" * row.get("library", False)]
        + [_cell(row.get(key)) for key in columns]
        for row in rows[:_MOST_ROWS]
    )
    show_table([title, *columns.values()], cells, [*columns.values()])
    show(f"and {len(rows) - _MOST_ROWS} more\n" if len(rows) > _MOST_ROWS else "")


def _roofline(record: Record) -> str:
    if not (place := record.roofline):
        return f"no published peak is known for {record.machine['card']}"
    peak = f"{place['peak_tflops']:g} TFLOPS and {place['peak_gbps']:g} GB/s"
    return f"{place['bound']}-bound, at {place['share']:.0%} of the roof set by {peak}"


def show_profile(record: Record, profile: dict[str, Any]) -> None:
    if launches := profile["launches"]:
        _table("launch (* a library's)", launches, _LAUNCH_COLUMNS)
    elif profile["operators"]:
        _table("PyTorch operator", profile["operators"], {"time_us": "µs"})
    if profile["counters"]:
        _table("Nsight Compute", profile["counters"], _COUNTER_COLUMNS)
    calls = [f"{name[:_NAME_WIDTH]} ×{count}" for name, count in profile["library_calls"].items()]
    facts = {
        "launches": f"{len(launches)} on {len(profile['streams'])} streams" if launches else "none",
        "library calls": ", ".join(calls) or "none",
        "roofline": _roofline(record),
    }
    if record.tflops and record.gbps:
        facts["intensity"] = f"{record.tflops * 1e3 / record.gbps:,.1f} flops a byte"
    if reason := profile.get("counters_skipped"):
        facts["counters"] = f"skipped: {reason}"
    for label, text in facts.items():
        show(plain(f"{label:15}", "bold") + plain(text))
