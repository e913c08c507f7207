"""The published records that the tutorial shows."""

from collections.abc import Iterable
from pathlib import Path

from speedtrap.core.record import Record
from speedtrap.records.store import read_records

CUBLAS = "torch"


class NotMeasured(Exception):
    """A page asks for a figure that no record holds."""


class Race(dict[str, Record]):
    """The records of one case, by kernel."""

    def __missing__(self, kernel: str) -> Record:
        raise NotMeasured(kernel)

    def timed(self, kernels: Iterable[str]) -> list[Record]:
        return [self[name] for name in kernels]

    @property
    def card(self) -> str:
        return self[CUBLAS].machine["card"]


def races_in(file: Path) -> list[Race]:
    """For each card and case, the latest run. Only kernels that passed have a time to show."""
    runs: dict[tuple[str, str], Race] = {}
    for record in read_records(file) if file.exists() else ():
        if record.time_us and not record.disturbed:
            runs.setdefault((record.run, str(record.case)), Race())[record.kernel] = record
    races = {(run.card, case): run for (_, case), run in runs.items()}
    if not races:
        raise NotMeasured(file.name)
    return [*races.values()]
