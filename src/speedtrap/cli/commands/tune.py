"""`speedtrap tune`"""

from pathlib import Path
from typing import Annotated

import typer

from speedtrap.cli import options as o


def command(
    op: Annotated[str, typer.Argument(help="matmul, linear, swiglu or scaled_matmul.")],
    shape: o.Shape = None,
    shapes: o.Shapes = None,
    suite: o.Suite = None,
    from_model: o.FromModel = None,
    dtype: o.Dtype = None,
    layout: o.Layout = None,
    option: o.CaseOption = None,
    seed: o.Seed = 0,
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The table; name it in SPEEDTRAP_TUNING to use it."),
    ] = None,
    as_json: o.Json = False,
) -> None:
    """Find the fastest GEMM plans for your shapes and card, and store them for later calls."""
    from speedtrap.cli.output import progress_bar, show, show_json
    from speedtrap.ops.matmul.cuda.table import table_path
    from speedtrap.workflows.cases import CaseOptions
    from speedtrap.workflows.tune import tune

    options = CaseOptions(shape, shapes, suite, dtype, layout, option, from_model)
    with progress_bar() as progress:
        for line in tune(op, options, out, seed, progress):
            if as_json:
                show_json(line)
            else:
                times = f"{line['time_us']:.2f} µs, against {line['untuned_us']:.2f} untuned"
                show(f"{line['case']}: {line['description']}; {times}")
    show(f"The table is {out or table_path()}", stderr=True)
