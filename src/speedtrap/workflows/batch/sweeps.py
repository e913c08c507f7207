"""A folder of solutions against a folder of problems, on many cards: each solution is one job."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import asdict
from functools import partial
from pathlib import Path

from speedtrap.core.errors import SpeedtrapError
from speedtrap.core.record import Finding
from speedtrap.records.store import Store, read_records
from speedtrap.workflows.batch import tasks
from speedtrap.workflows.batch.dispatch import Dispatch
from speedtrap.workflows.executors import check_executor, open_pool
from speedtrap.workflows.executors.job import Lost, Reply
from speedtrap.workflows.executors.local import visible_cards
from speedtrap.workflows.executors.results import pack, unpack
from speedtrap.workflows.progress import Progress
from speedtrap.workflows.sweep import Attempt, Entry, attempt, one_by_one


def try_solution(
    name: str, kernel: str, timed: bool, earlier: Sequence[Reply], options: tasks.Options
) -> Reply:
    """At a station."""
    problem = Path(options["problem"])
    made, records, blobs = tasks.stored(
        lambda out: attempt((problem, name, kernel, {**options, "out": out}), timed), earlier
    )
    return {"attempt": asdict(made), **pack(records, blobs)}


def spread_sweep(
    executor: str,
    address: str | None,
    entries: Sequence[Entry],
    timed: bool,
    on_attempt: Callable[[Attempt], None],
    progress: Progress,
) -> None:
    """With its first two arguments bound, a `run` for `sweep`."""
    check_executor(executor, address)
    shared = entries[0][3]
    if executor == "local" and (shared.get("device") == "cpu" or len(visible_cards()) < 2):
        return one_by_one(entries, timed, on_attempt, progress)
    store = Store(Path(shared["out"])) if shared.get("out") else None
    resumed = [*read_records(store.path)] if store and shared.get("resume") else []

    def settle(name: str, kernel: str, options: tasks.Options, job: "Future[Reply]") -> None:
        try:
            reply = job.result()
        except Lost as loss:
            record = dispatch.fail(kernel, loss, options, None)
            lines = [record.to_json()]
            return on_attempt(Attempt(name, record.kernel, "fail", record.findings, lines=lines))
        dispatch.keep(*unpack(reply))
        findings = [Finding(**finding) for finding in reply["attempt"]["findings"]]
        on_attempt(Attempt(**{**reply["attempt"], "findings": findings}))

    with open_pool(executor, address, shared.get("device")) as pool:
        dispatch = Dispatch(pool, executor != "local", store)
        for entry in entries:
            problem, name, kernel, options = entry
            options = {**options, "problem": problem, "out": None}
            earlier = [it.to_json() for it in resumed if it.op == Path(name).name]
            job = {"name": name, "kernel": kernel, "timed": timed, "earlier": earlier}
            try:
                future = dispatch.submit(try_solution, [kernel], options, **job)
            except SpeedtrapError:  # Its problem cannot be read, which an attempt here reports.
                on_attempt(attempt(entry, timed))
            else:
                dispatch.when_done(future, partial(settle, name, kernel, options))
        dispatch.finish(progress)
