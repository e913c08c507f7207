"""Records as a CSV or Markdown table."""

import csv
import io
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from speedtrap.core.errors import StorageError, UsageError
from speedtrap.core.record import Record


def _row(record: Record, baselines: Sequence[str]) -> dict[str, Any]:
    case, time = record.case, record.time_us
    return {
        "op": record.op,
        "name": case.name,
        "shape": case.size,
        "dtype": case.dtype,
        "layout": case.layout,
        "direction": case.direction,
        "options": " ".join(f"{key}={value}" for key, value in case.options.items()),
        "kernel": record.kernel,
        "language": record.language,
        "baseline": "yes" if record.baseline else "no",
        "precision": record.precision,
        "verdict": record.verdict,
        **{f"{it}_us": getattr(time, it, None) for it in ("median", "low", "high")},
        "tflops": record.tflops,
        "gbps": record.gbps,
        **{f"vs_{it}": getattr(record.speedup.get(it), "median", None) for it in baselines},
        "regime": record.method.get("regime"),
        "card": record.machine.get("card"),
        "disturbed": "yes" if record.disturbed else "no",
    }


def _text(value: Any) -> str:
    return "" if value is None else f"{value:.6g}" if isinstance(value, float) else str(value)


def _csv(table: Sequence[Sequence[str]]) -> str:
    """An apostrophe keeps a spreadsheet from taking text for a formula, and quotes from starting
    a new cell at a semicolon or a tab."""
    out = io.StringIO()
    safe = ([re.sub(r"^(?=\s*[=+\-@]|[\t\r])", "'", cell) for cell in row] for row in table)
    for row in safe:
        splits = re.search("[;\t]", "".join(row))
        csv.writer(out, quoting=csv.QUOTE_ALL if splits else csv.QUOTE_MINIMAL).writerow(row)
    return out.getvalue()


def _markdown(table: Sequence[Sequence[str]]) -> str:
    def plain(cell: str) -> str:
        marks = r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])"
        return re.sub(marks, r"\\\g<0>", " ".join(cell.split()))

    header, *rows = ([*map(plain, row)] for row in table)
    return "".join(f"| {' | '.join(row)} |\n" for row in [header, ["---"] * len(header), *rows])


_WRITERS = {".csv": _csv, ".md": _markdown}
_FIRST_COLUMNS = (
    "op,name,shape,dtype,layout,(direction,)?options,kernel,language,baseline,precision,verdict,"
    "median_us,low_us,high_us,tflops,gbps,"
)
_HEADER = re.compile(f"{_FIRST_COLUMNS}(vs_.*,)?regime,card(,disturbed)?")


def _is_an_export(path: Path) -> bool:
    """Whether it is empty, or a table of ours with no column and no prose added."""
    lines = path.read_text("utf-8-sig", "replace").split("\n")
    if path.suffix.lower() == ".md" and any(line and line[0] != "|" for line in lines):
        return False
    header = lines[0].strip("| ").replace(" | ", ",").replace('"', "")
    return lines == [""] or bool(_HEADER.fullmatch(header))


def check_target(path: Path, record_files: Sequence[Path] = ()) -> None:
    """Before a run, so that no results wait on a name that cannot be written, or that would
    destroy a file."""
    if path.suffix.lower() not in _WRITERS:
        raise UsageError(f"{path}: results export to a .csv or a .md file")
    if path.resolve() in (it.resolve() for it in record_files):
        raise UsageError(f"{path} is the record file; export to another name")
    folder = next(it for it in path.absolute().parents if it.exists())
    if path.is_dir() or not folder.is_dir() or not os.access(folder, os.W_OK):
        raise UsageError(f"cannot write {path}")
    if path.exists() and not (path.is_file() and _is_an_export(path)):
        raise UsageError(f"{path} exists and is not an earlier export; choose another name")


def export(records: Sequence[Record], path: Path) -> None:
    check_target(path)
    if not records:
        raise UsageError("there are no records to export")
    baselines = [*dict.fromkeys(name for record in records for name in record.speedup)]
    rows = [_row(record, baselines) for record in records]
    text = _WRITERS[path.suffix.lower()]([[*rows[0]], *([*map(_text, it.values())] for it in rows)])
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        marked = path.suffix.lower() == ".csv" and not text.isascii()  # Or Excel misreads it.
        partial.write_bytes(text.encode("utf-8-sig" if marked else "utf-8", "replace"))
        partial.replace(path)
    except OSError as error:
        raise StorageError(f"cannot write {path}: {error.strerror}") from error
    finally:
        with suppress(OSError):
            partial.unlink()
