"""Takes a plan's jobs through an executor. Lost jobs are handled, and records stored, only here."""

import uuid
from collections import Counter, deque
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime, timezone
from pathlib import Path

from speedtrap.core.case import Case
from speedtrap.core.errors import SpeedtrapError, StorageError, Unavailable, UsageError
from speedtrap.core.record import Finding, Record
from speedtrap.core.redaction import redact, secrets
from speedtrap.formats.loose import is_file_name
from speedtrap.formats.native_file import LANGUAGES
from speedtrap.formats.revisions import split_revision
from speedtrap.formats.source import read_bytes
from speedtrap.records.blobs import digest
from speedtrap.records.store import Store, read_records
from speedtrap.workflows.commands import command_line
from speedtrap.workflows.executors.base import Executor
from speedtrap.workflows.executors.files import needed_files
from speedtrap.workflows.executors.job import Job, Lost, Reply
from speedtrap.workflows.jobs.blank import blank_record
from speedtrap.workflows.progress import Progress, silent
from speedtrap.workflows.request import Request, RunOptions


@dataclass(frozen=True)
class Task:
    """A job of a plan, and what to do with its outcome."""

    request: Request
    work: Job | Finding
    """A finding stands for a job whose kernel is known to fail without running."""
    then: Callable[[Reply], "Iterable[Task] | None"] = lambda reply: None
    """Gets the reply once it is stored, and may return tasks to do next."""
    amend: Callable[[Reply], Reply] = lambda reply: reply
    """Changes the reply before it is stored."""
    split: Callable[[], "Sequence[Task]"] = tuple
    """Smaller tasks to try in its place if the job is lost."""
    blame: str | None = None
    """The kernel that fails if the job is lost and cannot be split. With none, that is an error."""
    case: Case | None = None
    stores: bool = True
    """False for a job that only prepares others. The record file is not created for it."""


def _raise(error: SpeedtrapError | None) -> None:
    if error:
        raise error


@dataclass(eq=False)
class Plan:
    """The tasks of one request."""

    tasks: list[Task]
    on_end: Callable[[SpeedtrapError | None], None] = _raise
    """Called when all are done, with the first error of any. One error stops no other task."""
    errors: list[SpeedtrapError] = field(default_factory=list, init=False)


class Dispatch:
    """Jobs store nothing, so one can be run again and still count once."""

    def __init__(self, executor: Executor, options: RunOptions, store: Store | None = None) -> None:
        self.executor = executor
        self._out = None if options.out is None else Path(options.out)
        self._store = store
        resumed = self._out if options.resume and self._out and self._out.is_file() else None
        self._earlier: dict[Case, list[Record]] = {}
        for record in read_records(resumed) if resumed else ():
            self._earlier.setdefault(record.case, []).append(record)
        self._blanks: dict[str, Reply] = {}

    def earlier(self, case: Case) -> list[Record]:
        """The records of the run that is being resumed."""
        return self._earlier.get(case, [])

    def run(self, plans: Sequence[Plan], progress: Progress = silent) -> None:
        """Keeps the executor full, in order. What follows from a task comes before the rest."""
        waiting = deque((plan, task) for plan in plans for task in plan.tasks)
        unfinished = Counter(plan for plan, _ in waiting)
        running: dict[Future[Reply], tuple[Plan, Task]] = {}
        done = 0

        def total() -> int:
            return done + len(running) + 1 + len(waiting)  # With the one that is being submitted.

        def report(doing: str, share: float) -> None:
            progress(doing, (done + share) / total())

        while waiting or running:
            while waiting and len(running) < self.executor.width:
                plan, task = waiting.popleft()
                report(f"{done} of {total()} jobs are done", 0)
                running[self.submit(task, report)] = plan, task
            future = wait(running, return_when=FIRST_COMPLETED).done.pop()
            plan, task = running.pop(future)
            following: list[Task] = []
            try:
                following = self.collect(task, future)
            except StorageError:
                raise
            except SpeedtrapError as error:
                plan.errors.append(error)
            waiting.extendleft((plan, it) for it in reversed(following))
            done += task.stores
            unfinished[plan] += len(following) - 1
            if not unfinished[plan]:
                plan.on_end(next(iter(plan.errors), None))

    def submit(self, task: Task, progress: Progress = silent) -> "Future[Reply]":
        """Starts one task. Pass the future to `collect`."""
        if task.stores and self._out and not self._store:
            self._store = Store(self._out)  # Before any work, as it fails if it cannot write.
        skipped: Future[Reply] = Future()
        if isinstance(task.work, Finding):
            skipped.set_result(Reply())
            return skipped
        try:
            files = _files_of(task.request) if self.executor.remote else None
        except SpeedtrapError as error:
            skipped.set_exception(error)
            return skipped
        return self.executor.submit(replace(task.work, files=files), progress)

    def collect(self, task: Task, future: "Future[Reply]") -> list[Task]:
        """Waits for a task, stores its records, and returns the tasks that follow from it."""
        try:
            reply = future.result()
            if self.executor.remote:
                reply = reply.redacted(secrets())
        except Lost as loss:
            if parts := task.split():
                return list(parts)
            if task.blame is None:
                raise Unavailable(f"the problem itself takes down its judge: {loss}") from None
            reply = self._failure(task, Finding("crash", f"took down its judge twice: {loss}"))
        if isinstance(task.work, Finding):
            reply = self._failure(task, task.work)
        elif reply.unusable:
            reply = self._failure(task, Finding("build", reply.unusable))
        reply = task.amend(reply)
        new = [it for it in reply.records if all(it.id != old.id for old in self.earlier(it.case))]
        if task.stores and self._store and new:
            self._store.extend(new, reply.blobs)
        return list(task.then(reply) or ())

    def ask(self, request: Request, job: Job) -> Reply:
        """Runs a job that only prepares others, and waits for its reply."""
        replies: list[Reply] = []
        task = Task(request, job, replies.append, stores=False)
        self.collect(task, self.submit(task))
        return replies[0]

    def blank(self, request: Request, case: Case | None) -> Reply:
        """A record of the problem and the executor's machine, which names no kernel."""
        key = repr((request.problem, case))
        if key not in self._blanks:
            request = request.but(kernel=(), device=request.judge.device or self.executor.device)
            job = Job.of(blank_record, request=request, case=case)
            self._blanks[key] = self.ask(request, job)
        return self._blanks[key]

    def _failure(self, task: Task, finding: Finding) -> Reply:
        """The record of a kernel on which no judge gave a verdict."""
        assert task.blame is not None
        blank, file = self.blank(task.request, task.case), Path(task.blame)
        sources: dict[str, bytes] = {}
        with suppress(UsageError):  # A name, or a file that is too large or cannot be read.
            sources[file.name] = redact(read_bytes(file))
        problem = {"op": task.request.problem.op, "problem": task.request.problem.problem}
        record = replace(
            blank.records[0],
            kernel=file.stem,
            language=LANGUAGES.get(file.suffix, "python"),
            verdict="fail",
            findings=[finding],
            id=uuid.uuid4().hex[:16],
            created=datetime.now(timezone.utc).isoformat(timespec="seconds"),
            command=command_line(["check", task.blame], problem),
            source={name: digest(content) for name, content in sources.items()},
            extra={},
        )
        for old in self.earlier(record.case):
            if (old.op, old.kernel, old.source) == (record.op, record.kernel, record.source):
                return Reply([old])
        return Reply([record], [*blank.blobs, *sources.values()])


def _files_of(request: Request) -> dict[str, bytes]:
    """All that a job for this request reads, for an executor that cannot see this disk."""
    for name in filter(split_revision, request.kernels):
        raise UsageError(f"{name}: a file from git's history needs --executor local")
    tables = [Path(it) for it in (request.cases.shapes, request.cases.from_model) if it]
    tables = [it / "config.json" if it.is_dir() else it for it in tables]
    problem = request.each_setting()[0].problem_spec() if request.problem.problem else None
    return needed_files([it for it in request.kernels if is_file_name(str(it))], problem, tables)
