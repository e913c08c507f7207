"""The published records that the tutorial shows."""

from collections.abc import Iterable
from pathlib import Path

from speedtrap.core.record import Record
from speedtrap.records.store import read_records

CUBLAS = "torch"


class NotMeasured(Exception):
    """A page asks for a figure that no record holds."""


class Race(dict[str, Record]):
    """The records of one run on one case, by kernel."""

    def __missing__(self, kernel: str) -> Record:
        raise NotMeasured(kernel)

    def timed(self, kernels: Iterable[str]) -> list[Record]:
        return [self[name] for name in kernels]

    @property
    def card(self) -> str:
        return self[CUBLAS].machine["card"]


def races_in(file: Path) -> list[Race]:
    """For each card and case, the latest run. Only kernels that passed have a time to show."""
    runs: dict[tuple[str, str], dict[str, Race]] = {}
    for record in read_records(file) if file.exists() else ():
        race = runs.setdefault((record.machine["card"], str(record.case)), {})
        if record.time_us:
            race.setdefault(record.run, Race())[record.kernel] = record
    if not (latest := [[*it.values()][-1] for it in runs.values() if it]):
        raise NotMeasured(file.name)
    return latest
