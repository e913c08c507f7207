"""Finds the files that must travel with a job."""

import ast
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from speedtrap.core.errors import UsageError
from speedtrap.formats.outside.definition import Definition
from speedtrap.formats.outside.problem import OutsideProblem
from speedtrap.formats.solution_file import SolutionFile
from speedtrap.formats.spec import ProblemSpec
from speedtrap.toolchains.native import PACKAGE, with_headers

_LARGEST_NAMED = 64 << 20


def _modules(name: str, folders: Sequence[Path]) -> Iterator[Path]:
    for folder in folders if (top := name.partition(".")[0]) else ():
        yield folder / f"{top}.py"
        if os.path.isfile(folder / top / "__init__.py") or "." in name:
            yield from (folder / top).rglob("*.py")


def _beside(file: Path, content: bytes, folders: Sequence[Path]) -> Iterator[Path]:
    """What a Python file imports from its own folder or `folders`, or names in a string."""
    try:
        tree = ast.parse(content)
    except (SyntaxError, ValueError, RecursionError):
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            for alias in node.names:
                yield from _modules(alias.name, [file.parent, *folders])
        elif isinstance(node, ast.ImportFrom):
            yield from _modules(f"{node.module or ''}.", [file.parent, *folders])
        elif isinstance(node, ast.Constant) and isinstance(name := node.value, str):
            inside = not name.startswith(("/", ".")) and ".." not in name
            named = file.parent / name
            if inside and os.path.isfile(named) and named.stat().st_size <= _LARGEST_NAMED:
                yield named


def _parts(kernel: Path) -> list[Path]:
    return SolutionFile(kernel).sources() if kernel.suffix == ".json" else [kernel]


def needed_files(
    kernels: Iterable[str | Path], problem: ProblemSpec | None = None, tables: Iterable[Path] = ()
) -> dict[str, bytes]:
    """These files, the problem's, and those that they need, by absolute path."""
    files: dict[str, bytes] = {}
    named, folders = [*tables, *(part for it in kernels for part in _parts(Path(it)))], []
    if problem and isinstance(op := problem.load(), OutsideProblem):
        named += op.sources()
        named += op.stored_files() if isinstance(op, Definition) else []
        folders = op.folders
    waiting = [Path(os.path.abspath(name)) for name in named]
    while waiting:
        if str(file := waiting.pop()) in files:
            continue
        try:
            content = files[str(file)] = file.read_bytes()
        except OSError as error:
            raise UsageError(f"cannot read {file}: {error.strerror}") from error
        if file.suffix == ".py":
            waiting += filter(os.path.isfile, _beside(file, content, folders))
            continue
        for header in with_headers(file)[1:]:
            if not header.is_relative_to(PACKAGE):  # Placed as seen from a file behind a link.
                relative = os.path.relpath(header, file.resolve().parent)
                files[os.path.normpath(file.parent / relative)] = header.read_bytes()
    return files
