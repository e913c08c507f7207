"""A job, which is a function's name and its arguments, and the reply that it gives."""

import base64
import os
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import asdict, dataclass, field, replace
from importlib import import_module
from typing import Any, TypeVar

from speedtrap.core.record import Finding, Record
from speedtrap.core.redaction import redact
from speedtrap.records.blobs import digest
from speedtrap.workflows.progress import Progress, silent

Session = TypeVar("Session")


class Lost(Exception):
    """A judge process died or fell silent before it replied."""


@dataclass(frozen=True)
class Reply:
    records: list[Record] = field(default_factory=list)
    blobs: list[bytes] = field(default_factory=list)
    """The large parts whose hashes the records hold."""
    data: dict[str, Any] = field(default_factory=dict)
    """Whatever else the job has to say, as JSON values."""
    unusable: str | None = None
    """In place of records: why the job's kernel is no kernel at all."""

    def redacted(self, secrets: list[str]) -> "Reply":
        """A judge in a sandbox, or on another machine, does not know the sender's secrets."""
        blobs = [redact(blob, secrets) for blob in self.blobs]
        changed = (pair for pair in zip(self.blobs, blobs, strict=True) if pair[0] != pair[1])
        hashes = {digest(old): digest(new) for old, new in changed}

        def clean(record: Record) -> Record:
            return replace(
                record,
                findings=[Finding(**redact(asdict(it), secrets)) for it in record.findings],
                description=redact(record.description, secrets),
                source={name: hashes.get(it, it) for name, it in record.source.items()},
                problem={name: hashes.get(it, it) for name, it in record.problem.items()},
            )

        data, unusable = redact(self.data, secrets), redact(self.unusable, secrets)
        return Reply([*map(clean, self.records)], blobs, data, unusable)

    def to_json(self) -> dict[str, Any]:
        """A judge process shares its sandbox with the kernels, so its replies are not pickled."""
        return {
            "records": [record.to_json() for record in self.records],
            "blobs": [base64.b64encode(blob).decode() for blob in dict.fromkeys(self.blobs)],
            "data": self.data,
            "unusable": self.unusable,
        }

    @classmethod
    def from_json(cls, reply: dict[str, Any]) -> "Reply":
        records = [Record.from_json(record) for record in reply["records"]]
        blobs = [base64.b64decode(blob) for blob in reply["blobs"]]
        return cls(records, blobs, reply["data"], reply["unusable"])


@dataclass(frozen=True)
class Job:
    function: str
    """As `module:name`. It takes a `JobContext` and then the arguments, and returns a `Reply`."""
    arguments: dict[str, Any]
    files: dict[str, bytes] | None = None
    """By absolute path. None if the job is to read the sender's own disk."""
    folder: str = field(default_factory=os.getcwd)

    @classmethod
    def of(cls, function: Callable[..., Reply], /, **arguments: Any) -> "Job":
        return cls(f"{function.__module__}:{function.__name__}", arguments)


class JobContext:
    """Runs the jobs of one process, and keeps a session open from one to the next."""

    def __init__(self) -> None:
        self.progress: Progress = silent
        self._open: tuple[tuple[Any, Any], Any] | None = None
        self._cleanup = ExitStack()

    def run(self, job: Job, progress: Progress = silent) -> Reply:
        module, _, name = job.function.partition(":")
        self.progress = progress
        try:
            reply: Reply = getattr(import_module(module), name)(self, **job.arguments)
        except BaseException:
            self.close()  # The session's workers may be in the middle of a request.
            raise
        return reply

    def session(self, kind: Callable[[Any], Session], request: Any) -> Session:
        """`kind(request)`, reused while jobs ask for the same, so that its workers stay loaded."""
        if self._open is None or self._open[0] != (kind, request):
            self.close()
            made: Any = kind(request)
            self._open = (kind, request), self._cleanup.enter_context(closing(made))
        session: Session = self._open[1]
        return session

    def close(self) -> None:
        self._open = None
        self._cleanup.close()
