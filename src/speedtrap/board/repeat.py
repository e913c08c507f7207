"""The command and the files that repeat one record, away from the folder it was made in."""

import re
import shlex
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import PurePosixPath
from typing import NamedTuple

from speedtrap.board.model import in_package
from speedtrap.core.dtypes import FULL_PRECISION
from speedtrap.core.record import Record

_REPLACED = {"--kernel", "--problem", "--workloads", "--op", "--out", "--executor", "--address"}
"""Options that name the other kernels of the race, or places on the machine that ran it."""
_GIVEN_IN_PYTHON = re.compile(r"\.problem'?( |$)")
_PLAIN = re.compile(r"[\w@%+=:,./ -]*")


class Recipe(NamedTuple):
    arguments: list[str]
    """Of `speedtrap`."""
    files: dict[str, str]
    """The hash of each file to write first, by its relative path."""
    installed: dict[str, str]
    """The hash of each file that comes from the installed package instead."""

    @property
    def command(self) -> str:
        return shlex.join(["speedtrap", *self.arguments])


def relative(name: str) -> str:
    """A path that stays within the folder, and that cannot be taken for an option."""
    parts = [it for it in re.split(r"[/\\\x00]", name) if it not in ("", ".", "..")]
    path = "/".join(parts) or "file"
    return f"./{path}" if path.startswith("-") else path


def _words(command: str) -> list[str]:
    try:
        return command.split() if _PLAIN.fullmatch(command) else shlex.split(command)
    except ValueError:
        return []


def _kept(words: Sequence[str]) -> Iterator[str]:
    """The options that stay as they were, less the positional arguments before them."""
    keep = False
    for word in words:
        if word.startswith("--"):
            keep = word.partition("=")[0] not in _REPLACED
        if keep:
            yield word


@lru_cache(maxsize=8)
def _recorded(command: str) -> tuple[str, tuple[str, ...]]:
    """The subcommand if it is one that judges, and its lasting options."""
    words = _words(command)
    if words[:2] not in (["speedtrap", "check"], ["speedtrap", "bench"]):
        return "", ()
    return words[1], tuple(_kept(words[2:]))


def _described(record: Record) -> list[str]:
    """Options for a record whose own command does not judge one kernel."""
    case, method = record.case, record.method
    options = {
        "device": record.machine.get("device"),
        "shape": "x".join(map(str, case.shape.values())) if in_package(record.problem) else None,
        "dtype": case.dtype,
        "layout": case.layout if method else None,
        "precision": None if record.precision == FULL_PRECISION else record.precision,
        "inputs": record.inputs if record.given_only else None,
        **{name: method.get(name) for name in ("regime", "repeat", "rest", "processes")},
        "seed": record.seed,
    }
    given = {name: value for name, value in options.items() if value not in (None, "")}
    return [word for name, value in given.items() for word in (f"--{name}", str(value))]


def recipe(record: Record) -> Recipe | None:
    """None for a record that has no kernel to run, or whose kernel or problem was given in Python:
    the record holds their source to read, but not the values that they closed over."""
    if not record.source and not record.baseline:
        return None
    if _GIVEN_IN_PYTHON.search(record.command) or any(
        it.endswith(".function") for it in record.data
    ):
        return None
    verb, options = _recorded(record.command)
    source, own = (
        {relative(name): key for name, key in it.items()} for it in (record.source, record.problem)
    )
    installed = {name: key for name, key in (source | own).items() if in_package([name])}
    files: dict[str, str] = {}
    kernel = record.kernel.lstrip("-")
    if not record.baseline and not in_package(source):
        files = {name: key for name, key in source.items() if name not in installed}
        kernel = next(iter(source))

    problem = []
    if own and not in_package(own):
        main = next(iter(own))
        clash = any(files.get(name, key) != key for name, key in own.items())
        named_after_folder = PurePosixPath(main).stem != record.op
        folder = f"{relative(record.op)}/" if clash or named_after_folder else ""
        files |= {folder + name: key for name, key in own.items()}
        problem = ["--problem", folder + main]
        if "--workloads" in record.command:
            problem += ["--workloads", folder + [*own][-1]]

    op = record.op.lstrip("-")
    if (verb or ("bench" if record.method else "check")) == "bench":
        head = ["bench", *(problem or [op]), "--kernel", kernel]
    else:
        head = ["check", kernel, *(problem or ["--op", op])]
    return Recipe([*head, *(options if verb else _described(record))], files, installed)
