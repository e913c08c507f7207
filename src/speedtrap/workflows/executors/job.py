"""A job: a function to call at a station, with all that it needs."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

Reply = dict[str, Any]
"""JSON, since a station shares its sandbox with the kernels and so is never unpickled."""


class Lost(Exception):
    """A station died or fell silent before it replied."""


@dataclass(frozen=True)
class Job:
    function: str
    """As `module:name`, so that carrying a job imports nothing."""
    arguments: dict[str, Any]
    files: dict[str, bytes] | None = None
    """By absolute path. None if the station is to read the sender's own disk."""
    folder: str = field(default_factory=os.getcwd)

    @classmethod
    def of(
        cls, function: Callable[..., Reply], files: dict[str, bytes] | None, /, **arguments: Any
    ) -> "Job":
        return cls(f"{function.__module__}:{function.__name__}", arguments, files)


class Mirror:
    """Lays a job's files out under `root` as they lay at the sender, so that relative paths,
    includes and imports all hold."""

    def __init__(self, root: str) -> None:
        self._root = root
        self._written: Iterable[str] = ()

    def enter(self, job: Job) -> dict[str, Any]:
        """Goes to the job's folder, and returns its arguments as they read there."""
        if job.files is None:
            os.chdir(job.folder)
            return job.arguments
        for name in self._written:
            Path(self._root + name).unlink(missing_ok=True)
        self._written = job.files
        for name, content in job.files.items():
            path = Path(self._root + name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        os.makedirs(self._root + job.folder, exist_ok=True)
        os.chdir(self._root + job.folder)
        return {name: self._moved(value) for name, value in job.arguments.items()}

    def _moved(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self._moved(it) for key, it in value.items()}
        if isinstance(value, list | tuple):
            return [self._moved(it) for it in value]
        if isinstance(value, str | Path) and os.path.isabs(value):
            moved = self._root + os.path.normpath(value)
            return moved if os.path.exists(moved) else value
        return value

    def as_sent(self, text: str) -> str:
        """With paths as the sender knows them."""
        return text.replace(self._root, "")
