"""`bench` on many kernels or cards: each job is a whole race, with its own baselines."""

from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from pathlib import Path
from typing import Any

from speedtrap.core.case import Case
from speedtrap.core.errors import Unavailable
from speedtrap.core.record import Record
from speedtrap.records.store import Store, read_records
from speedtrap.workflows.batch import tasks
from speedtrap.workflows.batch.dispatch import Dispatch
from speedtrap.workflows.batch.roster import Roster
from speedtrap.workflows.bench import bench
from speedtrap.workflows.cases import many
from speedtrap.workflows.executors import check_executor, open_pool
from speedtrap.workflows.executors.job import Lost, Reply
from speedtrap.workflows.executors.local import visible_cards
from speedtrap.workflows.executors.results import unpack
from speedtrap.workflows.progress import Progress, silent

HEAT = 16
"""The most named kernels in one race. Each holds a process, and memory on the card."""


def _label_apart(records: list[Record], earlier: list[Record]) -> None:
    """Files of one name in different heats are numbered, as they are within a heat."""
    taken = {it.kernel for it in earlier if not it.baseline and it.case == records[0].case}
    for record in (it for it in records if not it.baseline):
        stem, copy = record.kernel.partition("#")[0], 1
        while record.kernel in taken:
            record.kernel = f"{stem}#{(copy := copy + 1)}"
        taken.add(record.kernel)


def bench_all(
    op: str | None = None,
    *,
    kernel: Any = None,
    executor: str = "local",
    address: str | None = None,
    out: str | Path | None = None,
    progress: Progress = silent,
    on_case: Callable[[list[Record]], None] | None = None,
    **options: Any,
) -> list[Record]:
    """As `bench`, but spread over the cards. `on_case` receives the records of each race."""
    check_executor(executor, address)
    names, options = [str(name) for name in many(kernel)], {**options, "op": op}
    roster = Roster(names, options)
    device = roster.device(options.get("device"))
    one_card = executor == "local" and (device == "cpu" or len(visible_cards()) < 2)
    if one_card and len(names) <= HEAT and not roster.unusable:
        return bench(**options, kernel=names, out=out, progress=progress, on_case=on_case)
    store = Store(Path(out)) if out is not None else None
    names = [name for name in names if name in roster.kernels]
    resumed = read_records(store.path) if store and options.get("resume") else ()
    known = {record.id: record for record in resumed}
    records: list[Record] = []

    def announce(made: list[Record]) -> None:
        records.extend(made)
        if on_case:
            on_case(made)

    def send(case: dict[str, Any], heat: list[str], every: bool) -> None:
        settings = {**options, "kernel": heat, "all": every}
        earlier = [it.to_json() for it in known.values() if it.case == Case.from_json(case)]
        future = dispatch.submit(tasks.race, heat, settings, case=case, earlier=earlier)
        dispatch.when_done(future, partial(settle, case, heat, every))

    def fail(case: dict[str, Any], name: str, cause: Exception) -> None:
        record = dispatch.fail(name, cause, options, case, known.values())
        record.method = {"regime": options.get("regime", "burst")}
        announce([record])

    def settle(case: dict[str, Any], heat: list[str], every: bool, job: "Future[Reply]") -> None:
        try:
            made, blobs = unpack(job.result())
        except Lost as loss:
            if not heat:
                raise Unavailable(f"a race was lost twice: {loss}") from None
            if len(heat) == 1 and not every:
                return fail(case, heat[0], loss)
            for half in filter(None, (heat[: len(heat) // 2], heat[len(heat) // 2 :])):
                send(case, half, False)  # Until the one at fault is alone.
            return send(case, [], True) if every else None
        _label_apart(made, records)
        dispatch.keep([it for it in made if it.id not in known], blobs)
        announce(made)

    with open_pool(executor, address, device) as pool:
        options = {**roster.with_op(options), "device": pool.device}
        dispatch = Dispatch(pool, executor != "local", store)
        try:
            cases = dispatch.submit(tasks.list_cases, names, {**options, "kernel": names}).result()
        except Lost as loss:
            raise Unavailable(f"cannot prepare the races: {loss}") from None
        for case in cases["cases"]:
            for name, error in roster.unusable.items():
                fail(case, name, error)
        for case in cases["cases"]:
            for first in range(0, max(1, len(names)), HEAT):
                send(case, names[first : first + HEAT], bool(options.get("all")) and not first)
        dispatch.finish(progress)
    return records
