"""An experiment on disk: a record file, and beside it a journal of what was proposed.

A proposal enters the journal before it is judged, and its record is the one sign that it was. So
a run that is killed at any point neither asks again for a reply it has, nor judges one twice.
"""

import fcntl
import json
import os
import time
import uuid
import warnings
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from speedtrap.core.errors import UsageError
from speedtrap.core.record import Record
from speedtrap.records.store import Store, read_records

FORMAT = 2
_SUFFIX = ".experiment"


@dataclass
class Attempt:
    number: int
    parent: int | None
    proposer: str
    prompt: str | None = None
    reply: str | None = None
    source: str | None = None
    """These three are hashes of blobs."""
    flaw: list[str] | None = None
    """Where there is no source: the kind and message of the finding that says why."""
    model: str | None = None
    temperature: float | None = None
    tokens: int = 0
    record: Record | None = field(default=None, repr=False)
    final: Record | None = field(default=None, repr=False)
    """Of its second judging, as the winner."""


class Experiment:
    """Opens the experiment whose records are in `out`. One process at a time can hold it."""

    def __init__(self, out: Path) -> None:
        if out.suffix == _SUFFIX or (out.exists() and not out.is_file()):
            raise UsageError(f"--out must name a file for records, such as run.jsonl, not {out}")
        self.path = out.with_suffix(_SUFFIX)
        self._new_files = [path for path in (out, self.path) if not path.exists()]
        self.store = Store(out)
        try:
            self._journal = self.path.open("a+b", buffering=0)
            fcntl.flock(self._journal, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UsageError(f"another run is using {self.path}; choose another --out") from None
        except OSError as error:
            raise UsageError(f"cannot write to {self.path}: {error.strerror}") from error
        self.header: dict[str, Any] = {}
        self.attempts: dict[int, Attempt] = {}
        self._spent, self._since = 0.0, time.monotonic()
        try:
            self._read()
        except BaseException:
            self.close()
            raise

    def _read(self) -> None:
        whole, newline, rest = self.path.read_bytes().rpartition(b"\n")
        try:
            for line in map(json.loads, whole.splitlines()):
                self.header = self.header or line
                if self.header["format"] > FORMAT:
                    raise UsageError(f"{self.path} is from a newer speedtrap; upgrade this one")
                self._spent = line.get("seconds", self._spent)
                if "attempt" in line:
                    self.attempts[line["attempt"]["number"]] = Attempt(**line["attempt"])
            if self.header.get("format") == 1:  # Its GPU calls were timed back to back.
                on_gpu = self.header.get("device") == "cuda"
                self.header["regime"] = "chained" if on_gpu else "burst"
            if not whole and rest[:1] not in (b"", b"{"):
                raise ValueError("not JSON")
        except UsageError:
            raise
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise UsageError(f"{self.path} is not an experiment's journal ({error})") from error
        self._journal.truncate(len(whole + newline))  # Drops a line that a crash cut off.
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # An attempt whose record was cut off is judged again.
            for record in read_records(self.store.path):
                self.attach(record)

    def attach(self, record: Record) -> None:
        """Counts a stored record toward its attempt."""
        tag = record.extra.get("experiment", {})
        if self.header and tag.get("id") == self.header["id"] and tag["attempt"] in self.attempts:
            setattr(self.attempts[tag["attempt"]], "final" if tag["final"] else "record", record)

    def _write(self, **line: Any) -> None:
        rest = json.dumps(line).encode() + b"\n"
        try:
            while rest:  # A disk that fills up takes a part, and complains only of the next.
                rest = rest[self._journal.write(rest) :]
            os.fsync(self._journal.fileno())
        except OSError as error:
            raise UsageError(f"cannot write to {self.path}: {error.strerror}") from error

    def begin(self, name: str | None, fixed: dict[str, Any]) -> None:
        """Starts the clock. `fixed` is what must stay the same for attempts to be comparable."""
        if not self.header:
            name = name or self.store.path.stem
            self.header = {"format": FORMAT, "id": uuid.uuid4().hex[:12], "name": name, **fixed}
            self._write(**self.header)
        for key, value in fixed.items():
            if (stored := self.header.get(key)) != value:
                raise UsageError(
                    f"{self.store.path} holds an experiment with another {key} ({stored}, not "
                    f"{value}); choose another --out to start a new one"
                )
        self._since = time.monotonic()

    @property
    def seconds(self) -> float:
        """Spent on the search, in this run and earlier ones."""
        return self._spent + time.monotonic() - self._since

    @property
    def tokens(self) -> int:
        return sum(attempt.tokens for attempt in self.attempts.values())

    def judged(self) -> list[Attempt]:
        return [it for _, it in sorted(self.attempts.items()) if it.record]

    def keep(self, text: str) -> str:
        try:
            return self.store.blobs.put(text.encode(errors="replace"))
        except OSError as error:
            folder = self.store.blobs.folder
            raise UsageError(f"cannot write to {folder}: {error.strerror}") from error

    def source_of(self, attempt: Attempt) -> str:
        if attempt.source is None:
            return ""
        if (content := self.store.blobs.get(attempt.source)) is None:
            folder = self.store.blobs.folder
            raise UsageError(f"the source of attempt {attempt.number} is missing from {folder}")
        return content.decode()

    def kernel_name(self, number: int) -> str:
        return f"attempt_{number}_{self.header['id'][:4]}"

    def add(self, attempt: Attempt) -> None:
        fields = {k: v for k, v in asdict(attempt).items() if k not in ("record", "final")}
        self._write(attempt=fields, seconds=round(self.seconds, 2))
        self.attempts[attempt.number] = attempt

    def mark_time(self) -> None:
        self._write(seconds=round(self.seconds, 2))

    def label(self, attempt: Attempt, record: Record, final: bool) -> None:
        """Writes the attempt's place in the experiment into its record."""
        record.model, record.temperature = attempt.model, attempt.temperature
        record.author = None if attempt.model else attempt.proposer
        record.parent = None if attempt.parent is None else self.kernel_name(attempt.parent)
        record.extra["experiment"] = {
            "id": self.header["id"],
            "name": self.header["name"],
            "attempt": attempt.number,
            "parent_attempt": attempt.parent,
            "proposer": attempt.proposer,
            "prompt": attempt.prompt,
            "reply": attempt.reply,
            "final": final,
        }

    def close(self) -> None:
        """A run that was refused before it began leaves no file behind."""
        for path in () if self.header else self._new_files:
            with suppress(OSError):
                if not path.stat().st_size:
                    path.unlink()
        self._journal.close()
