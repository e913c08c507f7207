"""`bench`: check kernels, then race them against the baselines. Each race is one job."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from speedtrap.core.case import Case
from speedtrap.core.record import ALL_INPUTS, Finding, Record
from speedtrap.formats.callables.files import Sendable, sending
from speedtrap.formats.problem import Problem
from speedtrap.formats.spec import Assignments
from speedtrap.runner import fork_server
from speedtrap.timing.method import BURST
from speedtrap.workflows.cases import Shape, many
from speedtrap.workflows.dispatch import Dispatch, Plan, Task
from speedtrap.workflows.executors import open_executor
from speedtrap.workflows.executors.job import Job, Reply
from speedtrap.workflows.jobs.race import list_cases, race
from speedtrap.workflows.progress import Progress, silent
from speedtrap.workflows.reports import Records
from speedtrap.workflows.request import DEFAULT_TIMEOUT, Request
from speedtrap.workflows.screening import screen, with_op

GROUP_SIZE = 16
"""The most named kernels in one race. Each holds a process, and memory on the card."""

OnRace = Callable[[Request, list[Record]], Iterable[Task] | None]
"""Gets a race's request and records, and may return tasks to do next."""


def exit_status(records: Sequence[Record]) -> int:
    """1 if a kernel failed, or declined every case; 3 if no kernel could be judged; else 0."""
    own = [record for record in records if not record.baseline] or records
    judged = {record.kernel for record in own if record.verdict == "pass"}
    declining = {it.kernel for it in own if any(f.kind == "declined" for f in it.findings)}
    if declining - judged or any(record.verdict == "fail" for record in own):
        return 1
    return 0 if judged else 3


class CaseRaces:
    """Plans the races of one case."""

    def __init__(self, dispatch: Dispatch, case: Case, on_race: OnRace) -> None:
        self._dispatch, self._case, self._on_race = dispatch, case, on_race
        self._labels: set[str] = set()

    def in_groups(self, request: Request) -> list[Task]:
        """Each group has its own baselines. Ours, under `--all`, join only the first."""
        names, every = request.kernels, request.race.all
        return [
            self.task(request.but(kernel=names[at : at + GROUP_SIZE], all=every and not at))
            for at in range(0, len(names) or 1, GROUP_SIZE)
        ]

    def task(self, request: Request, fault: Finding | None = None) -> Task:
        """One race; or, with a `fault`, the failure of its only kernel."""
        earlier = self._dispatch.earlier(self._case)
        return Task(
            request,
            fault or Job.of(race, request=request, case=self._case, earlier=earlier),
            then=lambda reply: self._on_race(request, reply.records),
            amend=partial(self._amend, request),
            split=partial(self._split, request),
            blame=next(iter(request.kernels), None),
            case=self._case,
        )

    def _split(self, request: Request) -> list[Task]:
        """Halves a lost race, until the kernel at fault is alone."""
        names, every = request.kernels, request.race.all
        if len(names) + every < 2:
            return []
        halves = filter(None, (names[: len(names) // 2], names[len(names) // 2 :]))
        tasks = [self.task(request.but(kernel=half, all=False)) for half in halves]
        return tasks + ([self.task(request.but(kernel=()))] if every else [])

    def _amend(self, request: Request, reply: Reply) -> Reply:
        """Files of one name in different groups are numbered, as they are within a group."""
        for record in (it for it in reply.records if not it.baseline):
            stem, copy = record.kernel.partition("#")[0], 1
            while record.kernel in self._labels:
                record.kernel = f"{stem}#{(copy := copy + 1)}"
            self._labels.add(record.kernel)
            record.method = record.method or {"regime": request.race.regime}
        return reply


def plan_cases(request: Request, tasks_for: Callable[[Request, Case], list[Task]]) -> list[Task]:
    """For each setting, a job that lists its cases where they will run, and then their tasks."""

    def follow(one: Request, reply: Reply) -> list[Task]:
        return [task for it in reply.data["cases"] for task in tasks_for(one, Case.from_json(it))]

    return [
        Task(one, Job.of(list_cases, request=one), partial(follow, one), stores=False)
        for one in request.each_setting()
    ]


def plan_races(
    dispatch: Dispatch,
    request: Request,
    on_race: OnRace,
    unusable: Mapping[str, Finding] | None = None,
) -> list[Task]:
    """The `unusable` files fail on each case."""

    def tasks_for(one: Request, case: Case) -> list[Task]:
        races, faults = CaseRaces(dispatch, case, on_race), (unusable or {}).items()
        failures = [races.task(one.but(kernel=name), fault) for name, fault in faults]
        return failures + races.in_groups(one)

    return plan_cases(request, tasks_for)


def run_bench(
    request: Request,
    on_case: Callable[[list[Record]], None] | None = None,
    progress: Progress = silent,
) -> list[Record]:
    """`on_case` receives the records of each race, once they are stored."""
    found, run = screen(request), request.run
    names = [name for name in request.kernels if name in found.kernels]
    records: list[Record] = []

    def on_race(_: Request, made: list[Record]) -> None:
        records.extend(made)
        if on_case:
            on_case(made)

    device = found.device(request.judge.device)
    with open_executor(run.executor, run.address, device, len(names) > GROUP_SIZE) as executor:
        request = with_op(request, names).but(kernel=names, device=executor.device or device)
        dispatch = Dispatch(executor, run)
        dispatch.run([Plan(plan_races(dispatch, request, on_race, found.unusable))], progress)
    return records


def bench(
    op: str | None = None,
    *,
    kernel: Sendable | Sequence[Sendable] | None = None,
    problem: Problem | str | Path | None = None,
    set: Assignments = None,
    workloads: str | Path | None = None,
    backward: bool = False,
    baseline: str | Sequence[str] | None = None,
    max_autotune: bool = False,
    all: bool = False,
    device: str | None = None,
    shape: Shape | Sequence[Shape] | None = None,
    shapes: str | Path | None = None,
    suite: str | Sequence[str] | None = None,
    from_model: str | Path | None = None,
    dtype: Any = None,
    layout: str | Sequence[str] | None = None,
    option: Assignments = None,
    precision: str | None = None,
    inputs: str = ALL_INPUTS,
    no_library: bool = False,
    regime: str = BURST,
    repeat: int | None = None,
    rest: float | None = None,
    processes: int = 1,
    seed: int = 0,
    timeout: float = DEFAULT_TIMEOUT,
    out: str | Path | None = None,
    resume: bool = False,
    progress: Progress = silent,
    on_case: Callable[[list[Record]], None] | None = None,
) -> Records:
    """Race kernels, as names, files or functions. Returns a record for each on each case.

    The options are those of `speedtrap bench`, but records are stored only if `out` is given.
    `on_case` receives each race's records as they are made.
    """
    options = dict(locals())
    del options["progress"], options["on_case"]
    fork_server.start()
    with sending() as send:
        kernels = [kernel] if callable(kernel) else many(kernel)
        options |= {"kernel": [*map(send.kernel, kernels)], "problem": send.problem(problem)}
        records = Records(run_bench(Request.from_keywords(**options), on_case, progress))
        for record in records:
            record.findings = send.without_repeats(record.findings)
    return records
