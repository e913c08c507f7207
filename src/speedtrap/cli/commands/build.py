"""`speedtrap build`"""

from typing import Annotated

import typer

from speedtrap.cli import options as o


def command(
    op: o.OpName = None,
    kernel: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Only this kernel; repeatable.")
    ] = None,
    as_json: o.Json = False,
) -> None:
    """Compile kernels into the cache. Needs no GPU."""
    from speedtrap.cli.output import progress_bar, show, show_json
    from speedtrap.toolchains import cache
    from speedtrap.workflows.build import build, exit_status, select

    results = []
    with progress_bar() as progress:
        for built in build(select(op, kernel or ()), progress):
            results.append(built)
            if as_json:
                show_json(built.to_json())
            else:
                detail = built.error or f"{len(built.binaries)} in the cache"
                show(f"{built.kernel.op} {built.kernel.name}: {built.state}, {detail}")
    show(f"The cache is {cache.root()}", stderr=True)
    raise typer.Exit(exit_status(results))
