"""`speedtrap board`"""

import warnings
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Annotated

import typer

from speedtrap.cli import options as o


def command(
    records: Annotated[list[Path], typer.Argument(help="Record files, or folders of them.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where the site goes.")] = Path("board"),
    title: Annotated[str, typer.Option(help="The site's heading.")] = "Kernel leaderboard",
    serve: Annotated[
        bool, typer.Option("--serve", help="Then show it on 127.0.0.1, until Ctrl-C.")
    ] = False,
    port: Annotated[
        int, typer.Option(min=0, max=65535, help="For --serve; 0 takes any that is free.")
    ] = 8000,
    as_json: o.Json = False,
) -> None:
    """Write a static leaderboard from records."""
    from dataclasses import asdict

    from speedtrap.board.serve import LOOPBACK, open_server
    from speedtrap.board.site import build
    from speedtrap.cli import output

    with ExitStack() as stack:
        server = stack.enter_context(open_server(out, port)) if serve else None
        with output.progress_bar() as progress, warnings.catch_warnings():
            warnings.showwarning = lambda text, *_: output.show(f"warning: {text}", stderr=True)
            counts = asdict(build(records, out, title, progress))
        page = out.resolve() / "index.html"
        url = f"http://{LOOPBACK}:{server.server_port}/" if server else page.as_uri()
        if as_json:
            output.show_json({**counts, "url": url})
        else:
            summary = ", ".join(f"{name}: {count:,}" for name, count in counts.items() if count)
            output.show(f"The board is in {out} ({summary}). Open {url}")
        if server:
            with suppress(KeyboardInterrupt):
                server.serve_forever()
