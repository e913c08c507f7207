"""`compare`: is B faster than A?"""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from speedtrap.core.errors import UsageError
from speedtrap.core.record import Record
from speedtrap.timing import stats
from speedtrap.workflows.bench import bench
from speedtrap.workflows.compare_records import compare_records
from speedtrap.workflows.difference import Difference, difference_of
from speedtrap.workflows.lineup import NO_BASELINE

_RECORD_SUFFIXES = (".jsonl", ".json", ".ndjson")


def parse_tolerance(text: str) -> float:
    """The share that `2%` stands for. So does `2`; `0.02` could mean either."""
    number = re.fullmatch(r"\s*(\d+\.?\d*|\.\d+)\s*(%?)\s*", text)
    if not number or (0 < float(number[1]) < 1 and not number[2]):
        raise UsageError(f"--fail-slower takes a percentage, such as 2%, not {text!r}")
    return float(number[1]) / 100


def _by_process(record: Record) -> list[list[float]]:
    rounds = record.method["repeat"]
    return [record.samples_us[at : at + rounds] for at in range(0, len(record.samples_us), rounds)]


def _raced(a: Record, b: Record) -> Difference:
    return difference_of(a, b, lambda: stats.speedup(_by_process(a), _by_process(b)))


def compare(
    a: str | Path,
    b: str | Path,
    *,
    across_cards: bool = False,
    on_case: Callable[[Difference], None] = lambda difference: None,
    **options: Any,
) -> list[Difference]:
    """Two kernels (names, files or `REV:path`), raced with the options of `bench`; or two
    record files."""
    stored = [Path(it).suffix in _RECORD_SUFFIXES for it in (a, b)]
    if any(stored) and not all(stored):
        raise UsageError("compare two kernels or two record files, not one of each")
    found: list[Difference] = []

    def note(difference: Difference) -> None:
        found.append(difference)
        on_case(difference)

    if all(stored):
        for difference in compare_records(Path(a), Path(b), across_cards):
            note(difference)
    else:
        bench(kernel=[a, b], baseline=NO_BASELINE, on_case=lambda it: note(_raced(*it)), **options)
    return found


def exit_status(differences: Sequence[Difference], tolerance: float | None) -> int:
    """1 if a kernel is wrong, or B is surely slower by over `tolerance`; 3 if none was timed."""
    bound = 0 if tolerance is None else 1 / (1 + tolerance)
    for it in differences:
        if "fail" in it.verdicts or (it.outcome == "slower" and it.high and it.high < bound):
            return 1
    return 0 if any(it.ratio for it in differences) else 3
