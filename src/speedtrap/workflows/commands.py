"""The commands that repeat a run, for records and findings."""

import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from speedtrap.core.case import Case
from speedtrap.core.op import Op
from speedtrap.formats.outside.problem import OutsideProblem


def command_line(words: Sequence[str], options: Mapping[str, Any]) -> str:
    """The `speedtrap` command with these arguments. A list repeats its option."""
    line = ["speedtrap", *words]
    for name, given in options.items():
        for value in given if isinstance(given, list) else [given]:
            if value is not None and value is not False:
                line += [f"--{name}"] if value is True else [f"--{name}", str(value)]
    return shlex.join(line)


def spelled(values: Mapping[str, Any]) -> list[str]:
    return [f"{name}={value}" for name, value in values.items()]


def problem_flags(op: Op) -> dict[str, Any]:
    if not isinstance(op, OutsideProblem):
        return {"op": op.name}
    here = Path.cwd()
    path = op.source.relative_to(here) if op.source.is_relative_to(here) else op.source
    return {"problem": str(path), "set": spelled(op.settings)}


def case_flags(op: Op, case: Case) -> dict[str, Any]:
    """The problem, and one case of it, but for the distribution."""
    if isinstance(op, OutsideProblem):
        return {**problem_flags(op), "set": spelled(op.settings_of(case)), "dtype": case.dtype}
    return {
        **problem_flags(op),
        "shape": case.size,
        "dtype": case.dtype,
        "layout": case.layout or None,
        "option": spelled(case.options),
    }
