"""`speedtrap audit`"""

from pathlib import Path
from typing import Annotated

import typer

from speedtrap.cli import options as o
from speedtrap.core.errors import SpeedtrapError

_CELLS = {True: ("passes", "bold red"), False: ("fails", "green"), None: ("does not apply", "dim")}


def command(
    problem: Annotated[str, typer.Argument(help="A problem's file, a folder of them, or an op.")],
    set: o.Set = None,
    device: o.Device = None,
    shape: o.Shape = None,
    dtype: o.Dtype = None,
    tolerance: Annotated[
        float | None, typer.Option(help="Of allclose: 1e-4 in fp32, 1e-2 in 16 bits.")
    ] = None,
    seed: o.Seed = 0,
    as_json: o.Json = False,
) -> None:
    """Say which fakes a problem's own inputs and allclose would let pass."""
    options = o.for_workflow(locals(), "problem", "set")
    from speedtrap.cli.output import plain, show, show_json, show_table
    from speedtrap.formats.outside.folders import is_collection, problems_in
    from speedtrap.workflows.audit import Audit, audit
    from speedtrap.workflows.sweep import settings_by_problem

    def report(it: Audit, in_full: bool) -> None:
        verdict = plain("weak ", "bold red") if it.passing else plain("sound", "green")
        passing = ", ".join(it.passing) or "no fake"
        show(
            verdict + plain(f" {it.problem} {it.case}: allclose({it.tolerance:g}) passes {passing}")
        )
        if in_full:
            rows = [
                [
                    plain(row.fake),
                    plain(*_CELLS[row.passes_allclose]),
                    plain(*_CELLS[row.passes_check]),
                ]
                for row in it.fakes
            ]
            show_table(["fake", "under allclose", "under speedtrap check"], rows)

    many = is_collection(problem)
    work = settings_by_problem(problems_in(Path(problem)), set) if many else {problem: set}
    weak = []
    for one, settings in work.items():
        try:
            audits = audit(one, set=settings, **options)
        except SpeedtrapError as error:
            if not many:
                raise
            show(f"{one} was skipped: {error}", stderr=True)
            continue
        weak.append(any(it.passing for it in audits))
        for it in audits:
            show_json(it.to_json()) if as_json else report(it, in_full=not many)
    if many:
        show(f"{sum(weak)} of {len(weak)} problems are weak", stderr=as_json)
    raise typer.Exit(1 if any(weak) else 0 if weak else 3)
