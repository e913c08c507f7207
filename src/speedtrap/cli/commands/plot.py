"""`speedtrap plot`"""

from pathlib import Path
from typing import Annotated

import typer

from speedtrap.cli import options as o


def command(
    records: Annotated[list[Path], typer.Argument(metavar="RECORDS...", help="Files of records.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="A .png or .svg file.")],
    kind: Annotated[
        str, typer.Option(metavar="speed|roofline", help="Speed against size, or a roofline.")
    ] = "speed",
    as_json: o.Json = False,
) -> None:
    """Draw records, with their intervals and baselines."""
    from speedtrap.cli.output import show, show_json
    from speedtrap.workflows.plot import plot

    plot(records, out, kind=kind)
    show_json({"path": str(out)}) if as_json else show(f"Wrote {out}")
