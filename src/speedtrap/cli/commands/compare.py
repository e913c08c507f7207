"""`speedtrap compare`"""

from typing import Annotated

import typer

from speedtrap.cli import options as o

_STYLES = {"faster": "green", "slower": "red", "same": "", "inconclusive": "yellow"}


def command(
    a: Annotated[str, typer.Argument(help="A name, a file, REV:path from git, or a record file.")],
    b: Annotated[str, typer.Argument(help="The same, or a record file if A is one.")],
    fail_slower: Annotated[
        str | None,
        typer.Option(metavar="PERCENT", help="Exit with 1 if B is surely slower by more."),
    ] = None,
    across_cards: Annotated[
        bool, typer.Option("--across-cards", help="Compare records from different cards.")
    ] = False,
    op: o.OpOption = None,
    problem: o.Problem = None,
    set: o.Set = None,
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
    out: o.Out = None,
    as_json: o.Json = False,
) -> None:
    """Say whether B is faster than A."""
    options = o.for_workflow(locals(), "fail_slower")
    from speedtrap.cli.startup import head_start

    head_start([a, b], device)
    from speedtrap.cli.output import plain, progress_bar, show, show_findings, show_json
    from speedtrap.workflows.compare import compare, exit_status, parse_tolerance
    from speedtrap.workflows.difference import Difference

    def on_case(it: Difference) -> None:
        if as_json:
            show_json(it.to_json())
            return
        text = f"{it.op} {it.case}: "
        if it.ratio:
            text += (
                f"{it.b} takes {it.b_us:,.2f} µs and {it.a} {it.a_us:,.2f}; "
                f"speedup {it.ratio:.3f}× ({it.low:.3f}–{it.high:.3f})"
            )
        else:
            text += f"{it.a}: {it.verdicts[0]}, {it.b}: {it.verdicts[1]}"
        show(plain(f"{it.outcome:13}", _STYLES[it.outcome]) + plain(text))
        show_findings(it.findings)

    tolerance = None if fail_slower is None else parse_tolerance(fail_slower)
    with progress_bar() as progress:
        differences = compare(**options, progress=progress, on_case=on_case)
    raise typer.Exit(exit_status(differences, tolerance))
