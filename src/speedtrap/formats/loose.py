"""A user's own file as a kernel, with no registration."""

import ast
import importlib.util
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from speedtrap.core.errors import BuildError, UsageError
from speedtrap.core.kernel import Kernel, Program
from speedtrap.core.op import Op
from speedtrap.ops.registry import op_names


def is_file_name(name: str) -> bool:
    return os.sep in name or bool(Path(name).suffix)


def _read(path: Path) -> bytes:
    if path.suffix != ".py":
        raise UsageError(f"{path}: a kernel file must end in .py")
    try:
        return path.read_bytes()
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from error


def op_of_file(path: Path) -> str:
    """The op that the file has a function for."""
    try:
        tree = ast.parse(_read(path), str(path))
    except SyntaxError:
        return "matmul"  # Any op will do: the worker reports the error, with its place.
    names = {node.name for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)}
    ops = [op for op in op_names() if op in names]
    if len(ops) != 1:
        raise UsageError(f"{path} must define one function named after its op, such as matmul")
    return ops[0]


class PythonFile(Program):
    def __init__(self, path: Path, function: str) -> None:
        self._path = path
        self._function = function

    def load(self) -> Callable[..., Any]:
        name = f"speedtrap_kernel_{self._path.stem}"
        spec = importlib.util.spec_from_file_location(name, self._path)
        assert spec is not None
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        sys.path.append(str(self._path.parent))
        # Not through the loader, whose bytecode cache can miss an edit made within a second.
        exec(compile(_read(self._path), self._path, "exec", dont_inherit=True), vars(module))
        function: Callable[..., Any] | None = getattr(module, self._function, None)
        if not callable(function):
            raise BuildError(f"{self._path} defines no function named {self._function}")
        return function

    def sources(self) -> list[Path]:
        return [self._path]


def loose_kernel(path: Path, op: Op) -> Kernel:
    return Kernel(
        op=op.name,
        name=path.stem,
        language="triton" if b"triton.jit" in _read(path) else "python",
        description=path.name,
        program=PythonFile(path, op.name),
        devices=("cpu", "cuda"),
        dtypes=op.dtypes,
        author=None,
    )
