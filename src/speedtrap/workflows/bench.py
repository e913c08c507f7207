"""`bench`: check kernels, then race them against the baselines."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from speedtrap.core.case import Case
from speedtrap.core.errors import UsageError
from speedtrap.core.op import Op
from speedtrap.core.record import Record
from speedtrap.formats.spec import Assignments, choose_problem, kernel_spec
from speedtrap.ops.baselines import MAX_AUTOTUNE
from speedtrap.runner import fork_server
from speedtrap.runner.contender import Contender, stop_all, stopping
from speedtrap.runner.harness import Harness
from speedtrap.timing.method import BURST, Method, TurnPlan
from speedtrap.workflows.cases import CaseOptions, Shape, check_fits, many
from speedtrap.workflows.check import DEFAULT_TIMEOUT, check_timeout
from speedtrap.workflows.commands import case_flags, command_line
from speedtrap.workflows.explaining import explain
from speedtrap.workflows.lineup import Lineup, baselines_for, own_kernels, shared_devices
from speedtrap.workflows.machine import choose_device, require
from speedtrap.workflows.progress import Progress, silent
from speedtrap.workflows.recording import Recorder
from speedtrap.workflows.resuming import Finished

MOST_ROUNDS = 100_000


def race_case(
    harness: Harness,
    op: Op,
    contenders: Sequence[Contender],
    case: Case,
    method: Method,
    progress: Progress,
) -> TurnPlan | None:
    """Judges and then times the contenders, leaving what it finds in their results."""
    for contender in contenders:
        contender.begin(case)
    plan = None
    for process in range(method.processes):
        if process:
            stop_all(contenders)
        progress(f"checking {case}", process / method.processes)
        for probe in op.probes_on(case, contenders[0].device) if process == 0 else [case]:
            harness.examine(contenders, probe)
        if not (plan := plan or harness.plan(contenders, case, method)):
            break

        def on_round(round_: int, process: int = process) -> None:
            progress(f"racing {case}", (process + round_ / method.repeat) / method.processes)

        harness.race(contenders, case, plan, method.repeat, on_round)
    for contender in contenders:
        contender.release()
    return plan


def exit_status(records: Sequence[Record]) -> int:
    """1 if a kernel failed, or declined every case; 3 if no kernel could be judged; else 0."""
    own = [record for record in records if not record.baseline] or records
    judged = {record.kernel for record in own if record.verdict == "pass"}
    declining = {it.kernel for it in own if any(f.kind == "declined" for f in it.findings)}
    if declining - judged or any(record.verdict == "fail" for record in own):
        return 1
    return 0 if judged else 3


def bench(
    op: str | None = None,
    *,
    kernel: str | Path | Sequence[str | Path] | None = None,
    problem: str | Path | None = None,
    set: Assignments = None,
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
    select: Callable[[list[Case]], list[Case]] | None = None,
    on_case: Callable[[list[Record]], None] | None = None,
    annotate: Callable[[Harness, Contender, Record], list[bytes]] | None = None,
) -> list[Record]:
    """Race kernels, given by name or as files, and return a record for each on each case.

    The options are those of `speedtrap bench`, but records are stored only if `out` is given.
    `select` may narrow the cases. `annotate` may add to a record before it is stored, and returns
    the large parts to store with it. `on_case` receives each case's records as they are made.
    """
    check_timeout(timeout)
    method = Method.of(regime, repeat, rest, processes)
    if (rounds := method.repeat * method.processes) > MOST_ROUNDS:
        raise UsageError(f"{rounds:,} rounds are more than the limit of {MOST_ROUNDS:,}")
    if resume and out is None:
        raise UsageError("--resume needs the --out file of the run to go on with")
    fork_server.start()
    named = [str(name) for name in many(kernel)]
    spec = choose_problem(op, problem, set, named)
    task = spec.load()
    declared = [kernel_spec(spec, name, precision).load(task) for name in named]
    device = choose_device(device, shared_devices(declared))
    require(device)
    usual = task.default_dtype(device)
    if declared and not any(usual in one.dtypes for one in declared):
        usual = declared[0].dtypes[0]
    options = CaseOptions(shape, shapes, suite, dtype, layout, option, from_model)
    cases = options.cases(task, usual, task.bench_cases(usual, device))
    cases = select(cases) if select else cases
    baselines = baselines_for(task, device, many(baseline))
    if max_autotune and MAX_AUTOTUNE not in baselines:
        baselines.append(MAX_AUTOTUNE)
    check_fits(task, cases, device, workers=max(1, len({*baselines, *named}) + (not named)))

    lineup = Lineup(spec, task, device, timeout, precision, no_library)
    recorder, harness = Recorder(task, device, seed, out), Harness(task, device, seed)
    finished = Finished(Path(out) if resume and out else None, recorder, method)
    common = {"device": device, "precision": precision, "no-library": no_library, "seed": seed}
    records: list[Record] = []
    with stopping(lineup.everyone):
        for index, case in enumerate(cases):
            own = own_kernels(task, device, case.dtype, all) if all or not named else []
            # A name given twice races against itself; a baseline that is named too counts once.
            contenders = lineup.of(Counter(baselines) | Counter(named) | Counter(own))
            if not contenders:
                raise UsageError("there is nothing to race: name a --kernel or a --baseline")
            flags = {
                "kernel": named + [name for name in own if name not in named],
                "baseline": baselines or "none",
                **case_flags(task, case),
                **asdict(method),
                **common,
            }
            command = command_line(["bench", *many(flags.pop("op", None))], flags)

            def report(doing: str, share: float, index: int = index) -> None:
                progress(doing, (index + share) / len(cases))

            if not (made := finished.records(contenders, case)):
                plan = race_case(harness, task, contenders, case, method, report)
                for contender in contenders:
                    if contender.result.verdict == "fail" and not contender.kernel.baseline:
                        explain(contender, task, lineup.names[contender], common, command)
                made = recorder.race(contenders, method, plan, command)
                parts: list[bytes] = []
                for contender, record in zip(contenders, made, strict=True):
                    parts += annotate(harness, contender, record) if annotate else []
                recorder.store_all(contenders, made, parts)
            records += made
            if on_case:
                on_case(made)
    return records
