"""Reads users' files, and runs the Python ones as modules."""

import ast
import importlib.util
import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import Any

from speedtrap.core.errors import UsageError

LARGEST_FILE = 16 << 20

Settings = Mapping[str, Any]
"""The values of `--set`, by name."""


def read_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(LARGEST_FILE + 1)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from error
    if len(content) > LARGEST_FILE:
        raise UsageError(f"{path} is larger than the limit of {LARGEST_FILE >> 20} MiB")
    return content


def read_text(path: Path) -> str:
    """For searching in: bytes that are not UTF-8 are replaced."""
    return read_bytes(path).decode("utf-8-sig", errors="replace")


def parse_value(text: str) -> Any:
    """A Python literal, or else plain text."""
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError):
        return {"true": True, "false": False}.get(text.lower(), text)


def parse_assignment(text: str, option: str) -> tuple[str, Any]:
    name, equals, value = (part.strip() for part in text.partition("="))
    if not (equals and name.isidentifier() and value):
        raise UsageError(f"{option} takes NAME=VALUE, not {text!r}")
    return name, parse_value(value)


def parse(path: Path) -> ast.Module:
    return ast.parse(read_bytes(path), str(path))


def _bound_by(node: ast.AST) -> Iterable[str]:
    if isinstance(node, ast.FunctionDef | ast.ClassDef):
        yield node.name
    elif isinstance(node, ast.alias):
        yield node.asname or node.name
    elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
        yield node.id
    elif not isinstance(node, ast.Lambda | ast.comprehension):
        for child in ast.iter_child_nodes(node):
            yield from _bound_by(child)


def defined_names(tree: ast.Module) -> set[str]:
    """What a module defines or imports at its top level."""
    return set(_bound_by(tree))


def _assigned_by(statement: ast.stmt) -> Iterable[str]:
    return _bound_by(statement) if isinstance(statement, ast.Assign | ast.AnnAssign) else ()


def constants(tree: ast.Module) -> list[str]:
    """The names that `--set` can change."""
    return [*dict.fromkeys(name for statement in tree.body for name in _assigned_by(statement))]


def _imported_by(file: Path, folders: Sequence[Path]) -> Iterator[Path]:
    """The paths, less `.py` or `__init__.py`, at which its import statements would look."""
    try:
        tree = parse(file)
    except (SyntaxError, ValueError, RecursionError):  # Whoever runs it reports that.
        return
    for node in ast.walk(tree):
        if not isinstance(node, ast.Import | ast.ImportFrom):
            continue
        package, level = getattr(node, "module", None) or "", getattr(node, "level", 0)
        for folder in file.parents[level - 1 : level] if level else folders:
            yield from [folder / "__init__"] if level else []
            for alias in node.names:
                parts = f"{package}.{alias.name}".strip(".").split(".")
                yield from (folder.joinpath(*parts[: at + 1]) for at in range(len(parts)))


def with_imports(path: Path, folders: Sequence[Path]) -> list[Path]:
    """A file, then each module in `folders` that its import statements name, at any depth."""
    found = [path]
    for file in found:
        for place in _imported_by(file, folders):
            for module in (place / "__init__.py", place.with_suffix(".py")):
                if module not in found and module.is_file():
                    found.append(module)
    return found


def takes_triton_as_it_is(name: str) -> bool:
    """Whether it is a Triton file that changes neither the environment nor the import path."""
    with suppress(UsageError, OSError):
        if name.endswith(".py") and (path := Path(name)).is_file():
            text = "".join(map(read_text, with_imports(path, [path.parent])))
            return "triton" in text and not re.search(r"environ|putenv|sys\.path", text)
    return False


def run_module(
    path: Path, role: str, settings: Settings | None = None, names: Mapping[str, Any] | None = None
) -> ModuleType:
    """Each setting follows the assignments to its name, so that what derives from it changes too.

    Not through the import system, whose bytecode cache can miss an edit made within a second.
    """
    tree, body = parse(path), []
    for statement in tree.body:
        body.append(statement)
        for name in (settings or {}).keys() & _assigned_by(statement):
            override = ast.parse(f"{name} = __settings__[{name!r}]")
            body += ast.increment_lineno(override, statement.lineno - 1).body
    tree.body = body
    name = "_".join(["speedtrap", role, re.sub(r"\W", "_", path.stem)])
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    vars(module).update(names or {}, __settings__=settings)
    exec(compile(tree, path, "exec", dont_inherit=True), vars(module))
    return module
