"""`compare`: is B faster than A?"""

import math
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from speedtrap.core.errors import UsageError
from speedtrap.core.record import Record
from speedtrap.runner import fork_server
from speedtrap.timing import stats
from speedtrap.workflows.bench import CaseRaces, plan_races
from speedtrap.workflows.compare_records import compare_records
from speedtrap.workflows.difference import Difference, difference_of
from speedtrap.workflows.dispatch import Dispatch, Plan, Task
from speedtrap.workflows.executors.base import InProcess
from speedtrap.workflows.lineup import NO_BASELINE
from speedtrap.workflows.progress import Progress, silent
from speedtrap.workflows.request import Request
from speedtrap.workflows.screening import with_op

_RECORD_SUFFIXES = (".jsonl", ".json", ".ndjson")
_CLOSE = 0.15


def parse_tolerance(text: str) -> float:
    """The share that `2%` stands for. So does `2`; `0.02` could mean either."""
    number = re.fullmatch(r"\s*(\d+\.?\d*|\.\d+)\s*(%?)\s*", text)
    if not number or (0 < float(number[1]) < 1 and not number[2]):
        raise UsageError(f"--fail-slower takes a percentage, such as 2%, not {text!r}")
    return float(number[1]) / 100


def _by_process(record: Record) -> list[list[float]]:
    rounds = record.method["repeat"]
    return [record.samples_us[at : at + rounds] for at in range(0, len(record.samples_us), rounds)]


def _raced(*races: Sequence[Record]) -> Difference:
    """Each race is A's record and B's. One that failed or was disturbed speaks for all."""
    failed = [race for race in races if not all(it.time_us for it in race)]
    disturbed = [race for race in races if any(it.disturbed for it in race)]
    a, b = (failed or disturbed or races)[0]
    of_a, of_b = ([group for race in races for group in _by_process(race[at])] for at in (0, 1))
    offset = stats.OFFSET_US[a.machine["device"]]
    return difference_of(a, b, lambda: stats.speedup(of_a, of_b, offset))


def _needs_second_race(first: Difference) -> bool:
    """A small lead may belong to a worker and not to its kernel, so it must hold a second time,
    in fresh workers that start in the other order."""
    sure_lead = min(abs(math.log(end or 1)) for end in (first.low, first.high))
    return first.outcome in ("faster", "slower") and sure_lead <= _CLOSE


def _race_pair(request: Request, note: Callable[[Difference], None], progress: Progress) -> None:
    def on_race(raced: Request, race: list[Record]) -> list[Task]:
        if not _needs_second_race(first := _raced(race)):
            note(first)
            return []
        second = CaseRaces(dispatch, first.case, lambda _, again: note(_raced(race, again[::-1])))
        return [second.task(raced.but(kernel=raced.kernels[::-1]))]

    fork_server.start()
    with InProcess() as executor:
        dispatch = Dispatch(executor, request.run)
        request = with_op(request, [*request.kernels])
        dispatch.run([Plan(plan_races(dispatch, request, on_race))], progress)


def compare(
    a: str | Path,
    b: str | Path,
    *,
    across_cards: bool = False,
    on_case: Callable[[Difference], None] = lambda difference: None,
    progress: Progress = silent,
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
        _race_pair(Request.from_keywords([a, b], baseline=NO_BASELINE, **options), note, progress)
    return found


def exit_status(differences: Sequence[Difference], tolerance: float | None) -> int:
    """1 if a kernel is wrong, or B is surely slower by over `tolerance`; 3 if none was timed."""
    bound = 0 if tolerance is None else 1 / (1 + tolerance)
    for it in differences:
        if "fail" in it.verdicts or (it.outcome == "slower" and it.high and it.high < bound):
            return 1
    return 0 if any(it.ratio for it in differences) else 3
