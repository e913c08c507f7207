"""`speedtrap bench`"""

import time
from pathlib import Path
from typing import Annotated

import typer

from speedtrap.cli import options as o
from speedtrap.cli.executor_options import Address, Executor
from speedtrap.cli.signals import SignalHandler
from speedtrap.core.errors import UsageError, unknown


def _default_file(resume: bool) -> Path:
    if not resume:
        return Path("results", time.strftime("bench-%Y%m%d-%H%M%S.jsonl"))
    if not (earlier := sorted(Path("results").glob("bench-*.jsonl"))):
        raise UsageError("there is no run to resume in results/; name its file with --out")
    return earlier[-1]


def command(
    op: o.OpName = None,
    kernel: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME|FILE", help="Repeatable. The default is each language's best."),
    ] = None,
    problem: o.Problem = None,
    set: o.Set = None,
    workloads: o.Workloads = None,
    backward: o.Backward = False,
    all: Annotated[bool, typer.Option("--all", help="Race every kernel of ours.")] = False,
    by: Annotated[
        str | None,
        typer.Option(
            metavar="language", help="Add each kernel's language, lines and compile time."
        ),
    ] = None,
    baseline: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Repeatable, or none. Default: torch and torch_compile."),
    ] = None,
    max_autotune: Annotated[
        bool, typer.Option("--max-autotune", help="Add torch.compile in max-autotune mode.")
    ] = False,
    device: o.Device = None,
    shape: o.Shape = None,
    shapes: o.Shapes = None,
    suite: o.Suite = None,
    from_model: o.FromModel = None,
    dtype: o.Dtype = None,
    layout: o.Layout = None,
    option: o.CaseOption = None,
    precision: o.Precision = None,
    inputs: o.Inputs = "all",
    no_library: o.NoLibrary = False,
    regime: o.Regime = "burst",
    repeat: o.Repeat = None,
    rest: o.Rest = None,
    processes: o.Processes = 1,
    seed: o.Seed = 0,
    timeout: o.Timeout = 120,
    executor: Executor = "local",
    address: Address = None,
    out: o.Out = None,
    resume: Annotated[
        bool, typer.Option("--resume", help="Skip the races that --out, or the last run, holds.")
    ] = False,
    export: o.Export = None,
    as_json: o.Json = False,
) -> None:
    """Check kernels, then race them against the baselines."""
    options = o.for_workflow(locals(), "by", "export")
    if by not in (None, "language"):
        raise unknown("--by", str(by), ["language"])
    from speedtrap.cli.startup import head_start

    head_start(kernel if executor == "local" else None, device)
    import torch

    from speedtrap.cli import sweep_table
    from speedtrap.cli.output import progress_bar, show, show_json
    from speedtrap.cli.race_table import show_race
    from speedtrap.core.record import Record
    from speedtrap.formats.outside.folders import is_collection
    from speedtrap.records.store import read_records
    from speedtrap.workflows import export as tables
    from speedtrap.workflows.bench import exit_status, run_bench
    from speedtrap.workflows.reports import LEGEND
    from speedtrap.workflows.request import Request

    def on_case(records: list[Record]) -> None:
        if not as_json:
            show_race(records, by_language=bool(by))
        for record in records if as_json else ():
            show_json(record.to_json())

    options["out"] = out = out or _default_file(resume)
    for path in export or ():
        tables.check_target(path, [out])
    SignalHandler.advice = f"; finished races are in {out}, and --resume goes on from there"
    request = Request.from_keywords(**options, by_language=bool(by))
    if is_collection(problem):
        status = sweep_table.run(request, as_json, timed=True)
        records = [*read_records(out)] if out.is_file() else []
    else:
        with progress_bar() as progress:
            records = run_bench(request, on_case, progress)
        status = exit_status(records)
        if not as_json:
            show(LEGEND)
    if device is None and executor == "local" and not torch.cuda.is_available():
        show("No GPU found, so only CPU kernels could run.", stderr=True)
    count = "1 record is" if len(records) == 1 else f"{len(records)} records are"
    show(f"{count} in {out}", stderr=True)
    for path in export or ():
        tables.export(records, path)
    raise typer.Exit(status)
