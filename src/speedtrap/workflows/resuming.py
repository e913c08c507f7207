"""`--resume`: finds the races that an earlier run finished."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from speedtrap.core.case import Case
from speedtrap.core.record import Record
from speedtrap.core.redaction import redact
from speedtrap.records.blobs import digest
from speedtrap.runner.contender import Contender, launch_all
from speedtrap.runner.loaded_files import fingerprint
from speedtrap.timing.method import Method
from speedtrap.toolchains.native import PACKAGE
from speedtrap.workflows.recording import Recorder


def _files_are_unchanged(record: Record, main: Path) -> bool:
    """Those that the kernel loaded then. It may not ask for some until it is called."""
    try:
        for name, recorded in record.source.items():
            path = main.parent / name
            content = (path if path.exists() else PACKAGE / name).read_bytes()
            if digest(redact(content)) != recorded:
                return False
        return all(fingerprint(main.parent / name) == it for name, it in record.data.items())
    except OSError:
        return False


class Finished:
    """A race counts only whole, since its ratios come from one run; and only with the same
    sources, problem, card, seed, method and rules."""

    def __init__(self, earlier: Sequence[Record], recorder: Recorder, method: Method) -> None:
        self._recorder = recorder
        self._races: dict[Case, dict[str, dict[str, Record]]] = {}
        for record in earlier:
            if asdict(method).items() <= record.method.items():
                race = self._races.setdefault(record.case, {}).setdefault(record.run, {})
                race[record.kernel] = record

    def _same_kernel(self, record: Record, contender: Contender) -> bool:
        if not self._recorder.describes(record, contender):
            return False
        if (len(record.source), len(record.data)) == (len(contender.sources), len(contender.data)):
            return True
        if not (main := contender.spec.path) or not _files_are_unchanged(record, main):
            return False
        # It found files in a way of its own, such as PYTHONPATH, and might now find others.
        contender.begin(record.case)
        launch_all([contender])
        return self._recorder.describes(record, contender)

    def _still_holds(self, record: Record, contender: Contender) -> bool:
        """Not if it was for want of something, such as a compiler, that is there now."""
        wanting = any(finding.kind == "unavailable" for finding in record.findings)
        strict = "--no-library" in record.command.split()
        same = strict == contender.no_library and self._same_kernel(record, contender)
        return same and (not wanting or contender.broken is not None)

    def records(self, contenders: Sequence[Contender], case: Case) -> list[Record]:
        """One for each contender, or none."""
        for race in reversed(self._races.get(case, {}).values()):
            found = [race[it.label] for it in contenders if it.label in race]
            if len(found) == len(contenders) and all(map(self._still_holds, found, contenders)):
                return found
        return []
