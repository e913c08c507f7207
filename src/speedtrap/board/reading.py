"""Finds record files and reads them. Records may be a stranger's, so their fields are checked."""

import math
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from speedtrap.board.model import Result
from speedtrap.core.errors import UsageError
from speedtrap.core.record import Interval, Record
from speedtrap.records import models
from speedtrap.records.blobs import Blobs
from speedtrap.records.damage import LABELS
from speedtrap.records.lines import read_lines
from speedtrap.records.store import parse_record

_LARGEST = 1e30
_COPY = re.compile(r"(?<=.)#\d+$")


def _is_positive(value: Any) -> bool:
    return isinstance(value, int | float) and 1 / _LARGEST < value < _LARGEST


def _is_interval(it: Interval) -> bool:
    return all(map(_is_positive, (it.low, it.median, it.high))) and it.low <= it.median <= it.high


def _is_experiment(it: Any) -> bool:
    return (
        isinstance(it, dict)
        and isinstance(it.get("id"), str)
        and isinstance(it.get("attempt"), int)
        and isinstance(it.get("parent_attempt"), int | None)
    )


def _faults(record: Record) -> Iterator[str]:
    """The names of the fields that have their type, and still could not be shown."""
    sound = {
        "time_us": record.time_us is None or _is_interval(record.time_us),
        "speedup": all(map(_is_interval, record.speedup.values())),
        "profile": isinstance((record.profile or {}).get("files", {}), dict),
        "extra": "experiment" not in record.extra or _is_experiment(record.extra["experiment"]),
    }
    yield from (name for name, good in sound.items() if not good)


def _tidy(record: Record) -> None:
    """Leaves nothing that a plot or a ranking could trip over."""
    for name in LABELS:
        if isinstance(label := getattr(record, name), int):
            setattr(record, name, str(label))
    if record.verdict != "pass":
        record.time_us, record.speedup = None, {}
    if not (record.time_us and _is_positive(record.tflops)):
        record.tflops = None
    if not (record.time_us and _is_positive(record.gbps)):
        record.gbps = None
    if record.allowance_used is not None and not math.isfinite(record.allowance_used):
        record.allowance_used = None
    roof = record.roofline or {}
    if not all(_is_positive(roof.get(key)) for key in ("share", "peak_tflops", "peak_gbps")):
        record.roofline = None


def _holds_records(path: Path) -> bool:
    try:
        first = next(read_lines(path), None)
    except UsageError as error:
        warnings.warn(f"{error}; the file is left out", stacklevel=2)
        return False
    if first and not {"schema", "verdict"} <= first[1].keys():
        warnings.warn(f"{path} holds no records, and is left out", stacklevel=2)
        return False
    return True


def _holds_model_records(path: Path) -> bool:
    with suppress(UsageError, StopIteration):
        return path.suffix == models.SUFFIX and models.is_model_record(next(read_lines(path))[1])
    return False


def model_files(paths: Sequence[Path]) -> list[Path]:
    pattern = f"*{models.SUFFIX}"
    found = (
        it for path in paths for it in (sorted(path.rglob(pattern)) if path.is_dir() else [path])
    )
    return [*filter(_holds_model_records, found)]


def record_files(paths: Sequence[Path]) -> list[Path]:
    """Each file once. A folder stands for the record files anywhere under it."""
    files: dict[Path, Path] = {}
    for path in (it for it in paths if it.is_dir() or not _holds_model_records(it)):
        found = filter(_holds_records, sorted(path.rglob("*.jsonl"))) if path.is_dir() else [path]
        for file in found:
            files.setdefault(file.resolve(), file)
    return list(files.values())


def read_results(files: Sequence[Path]) -> list[Result]:
    """Oldest first. A record that was copied into several files counts once."""
    results: dict[object, Result] = {}
    machine: dict[str, Any] = {}
    for path in files:
        blobs = Blobs(path)
        for number, data in read_lines(path):
            where = f"{path}, line {number}"
            record = parse_record(data, where)
            if fault := next(_faults(record), None):
                raise UsageError(f"{where}: damaged record (its `{fault}` is not valid)")
            _tidy(record)
            machine = record.machine = machine if record.machine == machine else record.machine
            rounds, record.samples_us = len(record.samples_us), []
            same = (record.id, record.op, record.kernel, str(record.case), record.time_us)
            key = (*same, record.verdict, str(machine.get("card"))) if record.id else where
            label, record.kernel = record.kernel, _COPY.sub("", record.kernel)
            results.setdefault(key, Result(record, blobs, rounds, label))
    return sorted(results.values(), key=lambda result: result.record.created)
