"""`bench`: check kernels, then race them against the baselines."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from speedtrap.core.case import Case
from speedtrap.core.dtypes import FULL_PRECISION
from speedtrap.core.errors import UsageError
from speedtrap.core.kernel import Kernel
from speedtrap.core.op import Op
from speedtrap.core.record import Record
from speedtrap.formats.spec import ProblemSpec, kernel_spec, problem_of
from speedtrap.ops.baselines import MAX_AUTOTUNE
from speedtrap.ops.registry import get_kernel, kernels_of, obstacle
from speedtrap.runner import zygote
from speedtrap.runner.entrant import Entrant, stop_all, stopping
from speedtrap.runner.heat import Heats
from speedtrap.timing.method import BURST, Method, TurnPlan
from speedtrap.workflows.cases import CaseOptions, Shape, check_fits, many
from speedtrap.workflows.check import DEFAULT_TIMEOUT, check_timeout
from speedtrap.workflows.machine import DEVICES, choose_device, require
from speedtrap.workflows.progress import Progress, silent
from speedtrap.workflows.recording import Recorder, command_line


def _own_kernels(op: Op, device: str, dtype: str, every: bool) -> list[str]:
    """Every kernel for this device and dtype, or each language's best that can run here."""
    fitting = [
        kernel
        for kernel in kernels_of(op.name).values()
        if not kernel.baseline and device in kernel.devices and dtype in kernel.dtypes
    ]
    if every:
        return [kernel.name for kernel in fitting]
    best: dict[str, Kernel] = {}
    for kernel in sorted(fitting, key=lambda kernel: -kernel.rank):
        wanted = kernel.rank and kernel.precision == FULL_PRECISION and kernel.language not in best
        if wanted and not obstacle(kernel, device):
            best[kernel.language] = kernel
    return [kernel.name for kernel in best.values()]


def _baselines(op: Op, device: str, named: Sequence[str]) -> list[str]:
    for name in named:
        if not get_kernel(op.name, name).baseline:
            raise UsageError(f"{name} is not a baseline; race it with --kernel")
    usual = (it for it in kernels_of(op.name).values() if it.baseline and it.rank)
    return list(dict.fromkeys(named)) or [it.name for it in usual if device in it.devices]


def race_case(
    heats: Heats,
    op: Op,
    entrants: Sequence[Entrant],
    case: Case,
    method: Method,
    progress: Progress,
) -> TurnPlan | None:
    """Judges and then times the entrants, leaving what it finds in their standings."""
    for entrant in entrants:
        entrant.begin(case)
    plan = None
    for process in range(method.processes):
        if process:
            stop_all(entrants)
        progress(f"checking {case}", process / method.processes)
        for probe in op.probes(case) if process == 0 else [case]:
            heats.examine(entrants, probe)
        if not (plan := plan or heats.plan(entrants, case, method)):
            break

        def on_round(round_: int, process: int = process) -> None:
            progress(f"racing {case}", (process + round_ / method.repeat) / method.processes)

        heats.race(entrants, case, plan, method.repeat, on_round)
    for entrant in entrants:
        entrant.release()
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
    baseline: str | Sequence[str] | None = None,
    max_autotune: bool = False,
    all: bool = False,
    device: str | None = None,
    shape: Shape | Sequence[Shape] | None = None,
    shapes: str | Path | None = None,
    suite: str | Sequence[str] | None = None,
    dtype: Any = None,
    layout: str | Sequence[str] | None = None,
    precision: str | None = None,
    regime: str = BURST,
    repeat: int | None = None,
    rest: float | None = None,
    processes: int = 1,
    seed: int = 0,
    timeout: float = DEFAULT_TIMEOUT,
    out: str | Path | None = None,
    progress: Progress = silent,
    on_case: Callable[[list[Record]], None] | None = None,
) -> list[Record]:
    """Race kernels, given by name or as files, and return a record for each on each case.

    The options are those of `speedtrap bench`, but records are stored only if `out` is given.
    `on_case` receives each case's records as soon as they are made.
    """
    check_timeout(timeout)
    method = Method.of(regime, repeat, rest, processes)
    zygote.start()
    named = [str(name) for name in many(kernel)]
    spec = ProblemSpec(op) if op else problem_of(named[0]) if named else ProblemSpec("matmul")
    problem = spec.load()
    declared = [kernel_spec(spec, name, precision).load(problem) for name in named]
    possible = {it for one in declared for it in one.devices} or set(DEVICES)
    device = choose_device(device, tuple(possible))
    require(device)
    usual = problem.default_dtype(device)
    if declared and not any(usual in one.dtypes for one in declared):
        usual = declared[0].dtypes[0]
    options = CaseOptions(shape, shapes, suite, dtype, layout)
    cases = options.cases(problem, usual, problem.bench_cases(usual, device))
    check_fits(problem, cases, device)
    baselines = _baselines(problem, device, many(baseline))
    if max_autotune and MAX_AUTOTUNE not in baselines:
        baselines.append(MAX_AUTOTUNE)

    # A name given twice races against itself; one that is a baseline anyway counts as given once.
    counts = Counter(baselines) | Counter(named)
    pool: dict[tuple[str, int], Entrant] = {}
    labels: Counter[str] = Counter()
    everyone: list[Entrant] = []

    def entrant_for(name: str, copy: int) -> Entrant:
        if (name, copy) not in pool:
            entrant = Entrant(kernel_spec(spec, name, precision), problem, device, timeout)
            labels[entrant.label] += 1
            if labels[entrant.label] > 1:
                entrant.label += f"#{labels[entrant.label]}"
            pool[name, copy] = entrant
            everyone.append(entrant)
        return pool[name, copy]

    recorder, heats = Recorder(problem, device, seed, out), Heats(problem, device, seed)
    records: list[Record] = []
    with stopping(everyone):
        for index, case in enumerate(cases):
            own = _own_kernels(problem, device, case.dtype, all) if all or not named else []
            names = counts | Counter(own)
            entrants = [entrant_for(name, copy) for name in names for copy in range(names[name])]

            def report(doing: str, share: float, index: int = index) -> None:
                progress(doing, (index + share) / len(cases))

            plan = race_case(heats, problem, entrants, case, method, report)
            flags = {
                "kernel": named + [name for name in own if name not in named],
                "baseline": baselines,
                "device": device,
                "shape": "x".join(map(str, case.shape.values())),
                "dtype": case.dtype,
                "layout": case.layout or None,
                "precision": precision,
                **asdict(method),
                "seed": seed,
            }
            made = recorder.race(entrants, method, plan, command_line(["bench", spec.op], flags))
            for entrant, record in zip(entrants, made, strict=True):
                recorder.store(entrant, record)
            records += made
            if on_case:
                on_case(made)
    return records
