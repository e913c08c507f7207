"""`speedtrap new`"""

import re
from pathlib import Path
from typing import Annotated

import typer

from speedtrap.cli import options as o
from speedtrap.core.errors import UsageError


def _has_hopper() -> bool:
    import torch

    return torch.cuda.is_available() and torch.cuda.get_device_capability() == (9, 0)


def command(
    op: Annotated[
        str | None, typer.Argument(help="An op, such as matmul, or a problem's file.")
    ] = None,
    problem: o.Problem = None,
    workloads: o.Workloads = None,
    backward: o.Backward = False,
    language: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="python (the default), triton, cuda, cpp, mojo, …"),
    ] = None,
    rung: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="The exercise for a rung of the op's ladder, such as v1."
        ),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A file or a folder. The default is here.")
    ] = None,
    as_json: o.Json = False,
) -> None:
    """Write a starter file. It never overwrites one."""
    from speedtrap.cli.output import show, show_json
    from speedtrap.formats.loose import is_file_name
    from speedtrap.formats.outside.detect import load_problem
    from speedtrap.formats.starters import starter
    from speedtrap.formats.starters.exercises import exercise_file
    from speedtrap.ops.exercise import ladder_of
    from speedtrap.workflows.commands import command_line, problem_flags

    if bool(op) == bool(problem):
        raise UsageError("name either an op or a --problem")
    name, flags, goal = str(op or problem), {}, None
    if rung:
        exercise = ladder_of(name).exercise(rung, language, _has_hopper())
        suffix, text = exercise_file(name, exercise)
        stem, language, goal = f"{name}_{exercise.rung}", exercise.language, exercise.goal
    elif problem or is_file_name(name):
        task = load_problem(Path(name).absolute(), {}, backward, workloads)
        suffix, text = starter(task, language := language or "python")
        op = stem = re.sub(r"\W", "_", task.name)
        flags = problem_flags(task)
    else:
        suffix, text = starter(stem := name, language := language or "python")
    path = out or Path()
    path = path / f"my_{stem}{suffix}" if path.is_dir() or not path.suffix else path
    if path.suffix != suffix:
        raise UsageError(f"{path}: a file in {language} must end in {suffix}")
    file = None
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        if file:
            path.unlink()  # Or half a file would stand in the way of the next try.
        raise UsageError(f"cannot write {path}: {error.strerror}; name another --out") from None
    if as_json:
        show_json({"op": op, "language": language, "path": str(path)})
    else:
        show(f"Wrote {path}")
        show(f"  judge it: {command_line(['check', str(path)], flags)}")
        if goal:
            race = command_line(["compare", goal, str(path)], {})
        else:
            race = command_line(["bench"], {"kernel": str(path), **flags})
        show(f"  race it:  {race}")
