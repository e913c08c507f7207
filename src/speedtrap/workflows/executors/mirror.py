"""Lays out the files that came with a job."""

import os
from collections.abc import Iterable
from dataclasses import is_dataclass, replace
from pathlib import Path
from typing import Any

from speedtrap.workflows.executors.job import Job


class Mirror:
    """Lays a job's files out under `root` as they lay at the sender, so that relative paths,
    includes and imports all hold."""

    def __init__(self, root: str) -> None:
        self._root = root
        self._written: Iterable[str] = ()

    def enter(self, job: Job) -> Job:
        """Goes to the job's folder, and returns the job with its paths as they read there."""
        if job.files is None:
            os.chdir(job.folder)
            return job
        for name in self._written:
            Path(self._root + name).unlink(missing_ok=True)
        self._written = job.files
        for name, content in job.files.items():
            path = Path(self._root + name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        os.makedirs(self._root + job.folder, exist_ok=True)
        os.chdir(self._root + job.folder)
        return replace(job, arguments=self._moved(job.arguments))

    def _moved(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self._moved(it) for key, it in value.items()}
        if isinstance(value, list | tuple):
            return type(value)(map(self._moved, value))
        if is_dataclass(value) and not isinstance(value, type):
            return replace(value, **self._moved(vars(value)))
        if isinstance(value, str | Path) and os.path.isabs(value):
            moved = self._root + os.path.normpath(value)
            return moved if os.path.exists(moved) else value
        return value

    def as_sent(self, text: str) -> str:
        """With paths as the sender knows them."""
        return text.replace(self._root, "")
