"""Record files, and the blobs beside them."""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from speedtrap.core.errors import StorageError, UsageError
from speedtrap.core.record import SCHEMA, Record
from speedtrap.core.redaction import redact
from speedtrap.records.blobs import Blobs
from speedtrap.records.damage import damaged_field
from speedtrap.records.lines import append_line, read_lines
from speedtrap.records.migration import from_format_1


def parse_record(data: dict[str, Any], where: str) -> Record:
    """`where` names the file and the line, for an error."""
    schema = data.get("schema")
    if isinstance(schema, int) and schema > SCHEMA:
        raise UsageError(
            f"{where}: record format {schema} is newer than this speedtrap, "
            f"which reads up to {SCHEMA}; upgrade it"
        )
    if schema not in (1, SCHEMA):
        raise UsageError(f"{where}: not a speedtrap record (no `schema`)")
    try:
        record = Record.from_json(data)
    except (KeyError, TypeError, AttributeError) as error:
        raise UsageError(f"{where}: damaged record ({error})") from error
    if field := damaged_field(record):
        raise UsageError(f"{where}: damaged record (its `{field}` is not valid)")
    if schema == 1:
        from_format_1(record)
    return record


def read_records(path: Path) -> Iterator[Record]:
    for number, data in read_lines(path):
        yield parse_record(data, f"{path}, line {number}")


def _without_secrets(record: Record) -> dict[str, Any]:
    """Only in the fields of free text: a secret that is a common word must spoil no name."""
    data = record.to_json()
    return data | redact({name: data[name] for name in ("findings", "command", "profile", "extra")})


class Store:
    """A record file opened for appending. Fails at once if it cannot be written."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.blobs = Blobs(path)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.open("ab").close()
        except OSError as error:
            raise StorageError(f"cannot write records to {path}: {error.strerror}") from error
        if path.is_file():
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                next(read_records(path), None)  # Never append to some other kind of file.

    def append(self, record: Record, *parts: bytes) -> None:
        self.extend([record], parts)

    def extend(self, records: Sequence[Record], parts: Iterable[bytes]) -> None:
        """Stores all of the records or none, after the large parts whose hashes they hold."""
        try:
            for part in parts if self.path.is_file() else ():
                self.blobs.put(part)
            append_line(self.path, *map(_without_secrets, records))
        except OSError as error:
            raise StorageError(
                f"cannot write records to {self.path}: {error.strerror}; earlier ones are kept"
            ) from error
        except (TypeError, ValueError) as error:  # Such as an option of infinity.
            raise UsageError(f"cannot store a record of {records[0].case}: {error}") from error
