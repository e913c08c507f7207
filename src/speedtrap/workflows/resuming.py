"""`--resume`: finds the races that an earlier run finished."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from speedtrap.core.case import Case
from speedtrap.core.record import Record
from speedtrap.records.store import read_records
from speedtrap.runner.contender import Contender
from speedtrap.timing.method import Method
from speedtrap.workflows.recording import Recorder


class Finished:
    """A race counts only whole, since its ratios come from one run; and only with the same
    sources, problem, card, seed, method and rules."""

    def __init__(self, path: Path | None, recorder: Recorder, method: Method) -> None:
        self._recorder = recorder
        self._races: dict[Case, dict[str, dict[str, Record]]] = {}
        for record in read_records(path) if path and path.is_file() else ():
            if asdict(method).items() <= record.method.items():
                race = self._races.setdefault(record.case, {}).setdefault(record.run, {})
                race[record.kernel] = record

    def _stands(self, record: Record, contender: Contender) -> bool:
        """Not if it was for want of something, such as a compiler, that is there now."""
        wanting = any(finding.kind == "unavailable" for finding in record.findings)
        strict = "--no-library" in record.command.split()
        same = strict == contender.no_library and self._recorder.describes(record, contender)
        return same and (not wanting or contender.broken is not None)

    def records(self, contenders: Sequence[Contender], case: Case) -> list[Record]:
        """One for each contender, or none."""
        for race in reversed(self._races.get(case, {}).values()):
            found = [race[it.label] for it in contenders if it.label in race]
            if len(found) == len(contenders) and all(map(self._stands, found, contenders)):
                return found
        return []
