"""`speedtrap check`"""

from typing import Annotated

import typer

from speedtrap.cli import options as o
from speedtrap.cli.executor_options import Address, Executor


def command(
    kernels: Annotated[
        list[str],
        typer.Argument(
            metavar="KERNEL...", help="Names from `speedtrap list`, files, or REV:path from git."
        ),
    ],
    op: o.OpOption = None,
    problem: o.Problem = None,
    set: o.Set = None,
    workloads: o.Workloads = None,
    backward: o.Backward = False,
    device: o.Device = None,
    shape: o.Shape = None,
    shapes: o.Shapes = None,
    suite: o.Suite = None,
    from_model: o.FromModel = None,
    dtype: o.Dtype = None,
    layout: o.Layout = None,
    option: o.CaseOption = None,
    distribution: Annotated[
        str | None, typer.Option(metavar="NAME", help="Of the inputs, as a finding names it.")
    ] = None,
    only: Annotated[
        bool, typer.Option("--only", help="Try the named cases and no others.")
    ] = False,
    huge: Annotated[
        bool | None,
        typer.Option(help="Cases past 2³¹ elements. The default: for a file, on a GPU with room."),
    ] = None,
    precision: o.Precision = None,
    inputs: o.Inputs = "all",
    no_library: o.NoLibrary = False,
    sanitize: Annotated[
        bool, typer.Option("--sanitize", help="Also run it under compute-sanitizer.")
    ] = False,
    watch: Annotated[
        bool, typer.Option("--watch", help="Judge again each time a file is saved.")
    ] = False,
    seed: o.Seed = 0,
    timeout: o.Timeout = 120,
    executor: Executor = "local",
    address: Address = None,
    out: o.Out = None,
    as_json: o.Json = False,
) -> None:
    """Say whether kernels are right."""
    options = o.for_workflow(locals(), "kernels", "watch")
    from speedtrap.cli.startup import head_start

    head_start(kernels if executor == "local" else None, device)
    from speedtrap.cli import output, sweep_table
    from speedtrap.formats.outside.folders import is_collection
    from speedtrap.workflows.check import exit_status, run_check
    from speedtrap.workflows.jobs.check import CheckResult
    from speedtrap.workflows.reports import check_summary
    from speedtrap.workflows.request import Request

    def on_result(result: CheckResult) -> None:
        if as_json:
            return output.show_json(result.to_json())
        verdict = output.plain(result.verdict, output.VERDICT_STYLES[result.verdict])
        output.show(verdict + output.plain(f" {check_summary(result)}"))
        output.show_findings(result.findings)

    request = Request.from_keywords(kernels, **options)
    if is_collection(problem):
        raise typer.Exit(sweep_table.run(request, as_json, timed=False))
    if watch:
        from speedtrap.workflows.watch import watch as keep_watching

        output.show("Watching for changes; Ctrl-C ends it.", stderr=True)
        keep_watching(request, on_result, lambda error: output.show(f"error: {error}", stderr=True))
    with output.progress_bar() as progress:
        results = run_check(request, on_result, progress)
    raise typer.Exit(exit_status(results))
