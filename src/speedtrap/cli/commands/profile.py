"""`speedtrap profile`"""

import time
from pathlib import Path
from typing import Annotated

import typer

from speedtrap.cli import options as o


def command(
    kernel: Annotated[str, typer.Argument(help="A name, a file, or REV:path from git.")],
    op: o.OpOption = None,
    problem: o.Problem = None,
    set: o.Set = None,
    device: o.Device = None,
    shape: o.Shape = None,
    dtype: o.Dtype = None,
    layout: o.Layout = None,
    option: o.CaseOption = None,
    precision: o.Precision = None,
    inputs: o.Inputs = "all",
    no_library: o.NoLibrary = False,
    trace: Annotated[
        Path | None, typer.Option(metavar="FILE", help="For Perfetto. The default is in results/.")
    ] = None,
    ncu: Annotated[bool, typer.Option(help="Add Nsight Compute's counters, if allowed.")] = True,
    repeat: Annotated[int | None, typer.Option(help="Timed rounds: 10.")] = None,
    rest: o.Rest = None,
    seed: o.Seed = 0,
    timeout: o.Timeout = 120,
    out: o.Out = None,
    as_json: o.Json = False,
) -> None:
    """Show where a kernel's time goes, and its place on the roofline."""
    options = o.for_workflow(locals())
    from speedtrap.cli.startup import head_start

    head_start([kernel], device)
    from speedtrap.cli.output import progress_bar, show, show_json
    from speedtrap.cli.profile_table import show_profile
    from speedtrap.cli.race_table import show_race
    from speedtrap.workflows.bench import exit_status
    from speedtrap.workflows.profile import profile

    name = time.strftime("profile-%Y%m%d-%H%M%S.trace.json")
    options["trace"] = trace = trace or (out.parent if out else Path("results")) / name
    with progress_bar() as progress:
        record = profile(**options, progress=progress)
    if as_json:
        show_json(record.to_json())
    else:
        show_race([record])
    if record.profile:
        if not as_json:
            show_profile(record, record.profile)
        show(f"The trace is in {trace}", stderr=True)
    raise typer.Exit(exit_status([record]))
