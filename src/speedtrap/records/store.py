"""Record files: JSON Lines that several runs can append to, and that a crash cannot spoil."""

import fcntl
import json
import os
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from speedtrap.core.errors import UsageError
from speedtrap.core.record import SCHEMA, Record
from speedtrap.records.blobs import Blobs


def append_line(path: Path, data: dict[str, Any]) -> None:
    """Add one line and force it to disk. A cut-off line before it is closed first."""
    line = json.dumps(data, allow_nan=False).encode() + b"\n"
    with path.open("a+b") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        size = os.fstat(file.fileno()).st_size
        if size and os.pread(file.fileno(), 1, size - 1) != b"\n":
            line = b"\n" + line
        file.write(line)
        file.flush()
        if path.is_file():
            os.fsync(file.fileno())


def read_lines(path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each object with its line number. A cut-off line is passed over with a warning."""
    try:
        file = path.open(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from error
    with file:
        for number, line in enumerate(file, 1):
            if not line.strip():
                continue
            if not line.lstrip().startswith("{"):
                raise UsageError(f"{path}, line {number}: not a JSON object")
            try:
                data = json.loads(line)
            except ValueError:
                warnings.warn(f"{path}, line {number}: cut off, and ignored", stacklevel=2)
            else:
                yield number, data


def parse_record(data: dict[str, Any], where: str) -> Record:
    """`where` names the file and the line, for an error."""
    schema = data.get("schema")
    if isinstance(schema, int) and schema > SCHEMA:
        raise UsageError(
            f"{where}: record format {schema} is newer than this speedtrap, "
            f"which reads up to {SCHEMA}; upgrade it"
        )
    if schema != SCHEMA:
        raise UsageError(f"{where}: not a speedtrap record (no `schema`)")
    try:
        return Record.from_json(data)
    except (KeyError, TypeError, AttributeError) as error:
        raise UsageError(f"{where}: damaged record ({error})") from error


def read_records(path: Path) -> Iterator[Record]:
    for number, data in read_lines(path):
        yield parse_record(data, f"{path}, line {number}")


class Store:
    """A record file opened for appending. Fails at once if it cannot be written."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.blobs = Blobs(path)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.open("ab").close()
        except OSError as error:
            raise UsageError(f"cannot write records to {path}: {error.strerror}") from error
        if path.is_file():
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                next(read_records(path), None)  # Never append to some other kind of file.

    def append(self, record: Record, *parts: bytes) -> None:
        """Store a record, after the large parts whose hashes it holds."""
        try:
            for part in parts if self.path.is_file() else ():
                self.blobs.put(part)
            append_line(self.path, record.to_json())
        except OSError as error:
            raise UsageError(
                f"cannot write records to {self.path}: {error.strerror}; earlier ones are kept"
            ) from error
