"""The commands that repeat a run, for records and findings."""

import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from speedtrap.core.case import Case
from speedtrap.core.op import Op
from speedtrap.formats.outside.definition import Definition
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


def _relative(path: Path) -> str:
    here = Path.cwd()
    return str(path.relative_to(here) if path.is_relative_to(here) else path)


def problem_flags(op: Op) -> dict[str, Any]:
    flags: dict[str, Any] = {"op": op.name}
    if isinstance(op, OutsideProblem):
        flags = {"problem": _relative(op.source), "set": spelled(op.settings)}
    if isinstance(op, Definition) and op.given_workloads:
        flags["workloads"] = _relative(op.given_workloads)
    return flags | {"backward": bool(op.directions)}


def case_flags(op: Op, case: Case) -> dict[str, Any]:
    """The problem, and one case of it, but for the distribution."""
    if isinstance(op, OutsideProblem):
        own = {"set": spelled(op.settings_of(case)), "layout": case.layout or None}
        return {**problem_flags(op), **own, "dtype": case.dtype}
    return {
        **problem_flags(op),
        "shape": case.size,
        "dtype": case.dtype,
        "layout": case.layout or None,
        "option": spelled(case.options),
    }
