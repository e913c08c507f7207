"""`speedtrap export`"""

from pathlib import Path
from typing import Annotated

import typer


def command(
    records: Annotated[list[Path], typer.Argument(help="Record files.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="A .csv or .md file.")],
) -> None:
    """Write records as a CSV or Markdown table."""
    from speedtrap.records.store import read_records
    from speedtrap.workflows.export import check_target, export

    check_target(out, records)
    export([record for path in records for record in read_records(path)], out)
