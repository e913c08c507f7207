"""Keeps API keys where a candidate cannot find them, and out of all that is stored."""

import ctypes
import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from speedtrap.core.redaction import is_secret, redact, secrets


class Keys:
    def __init__(self, key_variable: str) -> None:
        self.environment = dict(os.environ)
        """As it was, for the user's own proposer."""
        # A key read from a file often ends in a line break, which no header may hold.
        named = {k: v.strip() for k, v in os.environ.items() if k == key_variable or is_secret(k)}
        self.api_key = named.get(key_variable)
        self.secrets = secrets(self.api_key or "")
        self._names = {k for k, v in os.environ.items() if k in named or self.redact(v) != v}

    def redact(self, data: Any) -> Any:
        """Text or JSON data, with each key replaced."""
        return redact(data, self.secrets)

    @contextmanager
    def hidden(self) -> Iterator[None]:
        """Neither children nor /proc/<pid>/environ have the keys. Ray keeps its own token."""
        names = [name for name in self._names if not name.startswith("RAY_")]
        for name in names:
            del os.environ[name]
        _blank_initial_environment(names)
        try:
            yield
        finally:
            os.environ.update({name: self.environment[name] for name in names})


def _blank_initial_environment(names: Collection[str]) -> None:
    """Linux shows the block that a process started with, whatever was unset since."""
    with suppress(OSError, IndexError):
        fields = Path("/proc/self/stat").read_text().rpartition(")")[2].split()
        at, end = int(fields[47]), int(fields[48])
        for entry in ctypes.string_at(at, end - at).split(b"\0") if at else ():
            if os.fsdecode(entry.partition(b"=")[0]) in names:
                ctypes.memset(at, 0, len(entry))
            at += len(entry) + 1
