"""JSON Lines that several processes can append to, and that a crash cannot spoil."""

import fcntl
import json
import os
import warnings
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from speedtrap.core.errors import UsageError

LONGEST_LINE = 64 << 20


def append_line(path: Path, *objects: dict[str, Any]) -> None:
    """Adds a line for each object, all or none, and forces them to disk. A cut-off line before
    them is closed first."""
    text = "".join(json.dumps(it, allow_nan=False) + "\n" for it in objects).encode()
    with path.open("a+b", buffering=0) as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        size = os.fstat(file.fileno()).st_size
        if size and os.pread(file.fileno(), 1, size - 1) != b"\n":
            text = b"\n" + text
        try:
            while text:
                text = text[file.write(text) :]
        except OSError:
            with suppress(OSError):
                file.truncate(size)
            raise
        if path.is_file():
            os.fsync(file.fileno())


def read_lines(path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each object with its line number. A cut-off line is passed over with a warning."""
    try:
        file = path.open(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from error
    with file:
        for number, line in enumerate(iter(partial(file.readline, LONGEST_LINE + 1), ""), 1):
            where = f"{path}, line {number}"
            if len(line) > LONGEST_LINE:
                raise UsageError(f"{where}: longer than the limit of {LONGEST_LINE >> 20} MiB")
            if not (line := line.strip()):
                continue
            # After a power cut, what never reached the disk reads as zeros.
            if not line.startswith(("{", "\0" * 8)) and line.strip("\0"):
                raise UsageError(f"{where}: not a JSON object")
            try:
                data = json.loads(line)
            except (ValueError, RecursionError):
                warnings.warn(f"{where}: cut off, and ignored", stacklevel=2)
            else:
                yield number, data
