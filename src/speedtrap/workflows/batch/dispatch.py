"""Sends a batch's jobs to the stations, and stores what comes back."""

import json
import queue
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from typing import Any

from speedtrap.core.errors import SpeedtrapError, StorageError, Unavailable, UsageError
from speedtrap.core.record import Record
from speedtrap.formats.loose import is_file_name
from speedtrap.formats.native_file import LANGUAGES
from speedtrap.formats.revisions import split_revision
from speedtrap.formats.source import read_bytes
from speedtrap.records.blobs import digest
from speedtrap.records.store import Store
from speedtrap.workflows.batch import tasks
from speedtrap.workflows.commands import command_line
from speedtrap.workflows.executors.job import Job, Lost, Reply
from speedtrap.workflows.executors.parcel import gather
from speedtrap.workflows.executors.pool import Pool
from speedtrap.workflows.executors.results import failure, unpack
from speedtrap.workflows.progress import Progress


class Dispatch:
    """Only the thread that calls `finish` stores anything, each reply once."""

    def __init__(self, pool: Pool, remote: bool, store: Store | None) -> None:
        self._pool, self._remote, self._store = pool, remote, store
        self._done: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._sent = 0
        self._blanks: dict[str, Reply] = {}

    def submit(
        self, task: Callable[..., Reply], names: Sequence[str], options: tasks.Options, **more: Any
    ) -> "Future[Reply]":
        """`names` are the kernels that the task needs."""
        files = None
        if self._remote:
            for name in filter(split_revision, names):
                raise UsageError(f"{name}: a file from git's history needs --executor local")
            given = [Path(options[key]) for key in ("shapes", "from_model") if options.get(key)]
            given = [it / "config.json" if it.is_dir() else it for it in given]
            files = gather([*filter(is_file_name, names), *given], options.get("problem"))
        return self._pool.submit(Job.of(task, files, options=options, **more))

    def when_done(self, future: "Future[Reply]", then: Callable[["Future[Reply]"], None]) -> None:
        self._sent += 1
        future.add_done_callback(lambda _: self._done.put(lambda: then(future)))

    def finish(self, progress: Progress) -> None:
        """An error in one job is raised only once the results of all others are stored."""
        first: SpeedtrapError | None = None
        finished = 0
        while finished < self._sent:
            progress(f"{finished} of {self._sent} jobs are done", finished / self._sent)
            try:
                self._done.get()()
            except StorageError:
                raise
            except SpeedtrapError as error:
                first = first or error
            finished += 1
        if first:
            raise first

    def keep(self, records: list[Record], blobs: list[bytes]) -> list[Record]:
        if self._store and records:
            self._store.extend(records, blobs)
        return records

    def _blank(self, options: tasks.Options, case: dict[str, Any] | None) -> Reply:
        key = json.dumps([options.get("op"), options.get("problem"), case], default=str)
        if key not in self._blanks:
            job = self.submit(tasks.blank, [], options, device=self._pool.device, case=case)
            try:
                self._blanks[key] = job.result()
            except Lost as loss:
                raise Unavailable(f"the problem itself takes down its judge: {loss}") from None
        return self._blanks[key]

    def fail(
        self,
        name: str,
        cause: Exception,
        options: tasks.Options,
        case: dict[str, Any] | None,
        earlier: Iterable[Record] = (),
    ) -> Record:
        """Stores the record of a kernel that is unusable, or on which its stations were lost,
        unless the run that is being resumed has it in `earlier`."""
        (blank,), blobs = unpack(self._blank(options, case))
        file, lost = Path(name), isinstance(cause, Lost)
        sources: dict[str, bytes] = {}
        with suppress(UsageError):  # A name, or a file that is too large or cannot be read.
            sources[file.name] = read_bytes(file)
        record = failure(
            blank,
            "crash" if lost else "build",
            f"took down its judge twice: {cause}" if lost else str(cause),
            kernel=file.stem,
            language=LANGUAGES.get(file.suffix, "python"),
            source={key: digest(content) for key, content in sources.items()},
            command=command_line(["check", name], {k: options.get(k) for k in ("op", "problem")}),
        )
        for it in earlier:
            if (it.kernel, it.source, it.case) == (record.kernel, record.source, record.case):
                return it
        return self.keep([record], [*blobs, *sources.values()])[0]
