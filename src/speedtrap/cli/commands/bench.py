"""`speedtrap bench`"""

import time
from pathlib import Path
from typing import Annotated

import typer

from speedtrap.cli import options as o


def command(
    op: o.OpName = None,
    kernel: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME|FILE", help="Repeatable. The default is each language's best."),
    ] = None,
    every: Annotated[bool, typer.Option("--all", help="Race every kernel of ours.")] = False,
    baseline: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Repeatable. The default is torch and torch_compile."),
    ] = None,
    max_autotune: Annotated[
        bool, typer.Option("--max-autotune", help="Add torch.compile in max-autotune mode.")
    ] = False,
    device: o.Device = None,
    shape: o.Shape = None,
    shapes: o.Shapes = None,
    suite: o.Suite = None,
    dtype: o.Dtype = None,
    layout: o.Layout = None,
    precision: o.Precision = None,
    regime: o.Regime = "burst",
    repeat: o.Repeat = None,
    rest: o.Rest = None,
    processes: o.Processes = 1,
    seed: o.Seed = 0,
    timeout: o.Timeout = 120,
    out: o.Out = None,
    as_json: o.Json = False,
) -> None:
    """Check kernels, then race them against the baselines."""
    from speedtrap.runner import zygote

    zygote.start()
    import torch

    from speedtrap.cli.output import progress_bar, show, show_json
    from speedtrap.cli.race_table import LEGEND, show_race
    from speedtrap.core.record import Record
    from speedtrap.workflows.bench import bench, exit_status

    def on_case(records: list[Record]) -> None:
        if not as_json:
            show_race(records)
        for record in records if as_json else ():
            show_json(record.to_json())

    if device is None and not torch.cuda.is_available():
        show("No GPU found, so only CPU kernels can run.", stderr=True)
    out = out or Path("results", time.strftime("bench-%Y%m%d-%H%M%S.jsonl"))
    with progress_bar() as progress:
        records = bench(
            op,
            kernel=kernel,
            baseline=baseline,
            max_autotune=max_autotune,
            all=every,
            device=device,
            shape=shape,
            shapes=shapes,
            suite=suite,
            dtype=dtype,
            layout=layout,
            precision=precision,
            regime=regime,
            repeat=repeat,
            rest=rest,
            processes=processes,
            seed=seed,
            timeout=timeout,
            out=out,
            progress=progress,
            on_case=on_case,
        )
    if not as_json:
        show(LEGEND)
    show(f"{len(records)} records are in {out}", stderr=True)
    raise typer.Exit(exit_status(records))
