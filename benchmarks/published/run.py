"""One run of a part. It imports what it needs, and leaves the card alone until it reads a line."""

import runpy
import sys
from contextlib import nullcontext
from pathlib import Path

from speedtrap.runner import fork_server
from speedtrap.timing import card_lock


def main(command: str, *words: str) -> None:
    if is_ours := command in ("bench", "profile", "evolve"):
        fork_server.start()
    import typer

    from speedtrap.cli import app
    from speedtrap.cli.errors import reporting_errors
    from speedtrap.core.case import BACKWARD
    from speedtrap.formats.gradients.library_op import WithGradients
    from speedtrap.workflows.profile import profile

    WithGradients.directions = (BACKWARD,)  # Forward passes have parts of their own.
    if not sys.stdin.readline():
        return
    if not is_ours:
        sys.argv[:], sys.path[0] = [command, *words], str(Path(command).parent)
        runpy.run_path(command, run_name="__main__")
        return
    # `evolve` times in other processes, which would wait for ever on a lock that this one shared.
    with nullcontext() if command == "evolve" else card_lock.shared(), reporting_errors():
        if command != "profile":
            app([command, *words])
        # The command `profile` takes one kernel. This profiles each kernel of one race.
        bench = typer.main.get_command(app).commands["bench"]
        options = bench.make_context("bench", [*words]).params
        wanted = ("op", "baseline", "shape", "dtype", "option", "inputs", "repeat", "rest", "out")
        profile(options["kernel"], ncu=False, **{it: options[it] or None for it in wanted})


if __name__ == "__main__":
    main(*sys.argv[1:])
