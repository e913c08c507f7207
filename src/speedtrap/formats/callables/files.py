"""A function or a `Problem` as a file, which is how jobs and workers name them.

The pickle lies in a temporary folder, and beside it the source that goes on the record.
"""

import re
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from speedtrap.core.errors import UsageError
from speedtrap.core.kernel import Program
from speedtrap.core.op import Function
from speedtrap.core.record import Finding
from speedtrap.formats.callables import pickling
from speedtrap.formats.callables.closure import as_function
from speedtrap.formats.problem import Problem, name_of
from speedtrap.torch_internals import CustomOpDef, custom_op_parts

FUNCTION_SUFFIX, PROBLEM_SUFFIX = ".function", ".problem"

Sendable = str | Path | Callable[..., Any]


def source_of(path: Path) -> Path:
    return path.with_suffix(".py")


def read(path: Path) -> Any:
    try:
        return pickling.loads(path.read_bytes())[0]
    except FileNotFoundError:
        raise UsageError(
            f"{path.stem} was given in Python, and lasted for that call only"
        ) from None


class Sender:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._written: dict[int, str] = {}

    def _write(self, x: Any, name: str, suffix: str, *homes: Any) -> str:
        if id(x) not in self._written:
            pickled = pickling.dumps(x, name, *homes)
            path = self._folder / str(len(self._written)) / (re.sub(r"\W", "_", name) + suffix)
            path.parent.mkdir()
            path.write_bytes(pickled.content)
            source = pickled.source or f"# {name} has no Python source.\n"
            source_of(path).write_text(source, encoding="utf-8")
            self._written[id(x)] = str(path)
        return self._written[id(x)]

    def kernel(self, x: Any) -> Any:
        """Names and paths stay as they are."""
        if isinstance(x, str | Path):
            return x
        if not callable(x):
            raise UsageError(f"a kernel is a name, a file or a function, not {type(x).__name__}")
        if hasattr(x, "arg_names") and hasattr(x, "run"):
            raise UsageError("a Triton kernel needs a grid: pass the function that launches it")
        name = name_of(x, unnamed="function")
        if isinstance(x, CustomOpDef):
            name = custom_op_parts(x).name.partition("::")[2]
        return self._write(x, name, FUNCTION_SUFFIX, x)

    def problem(self, x: Any) -> Any:
        if isinstance(x, Problem):
            return self._write(x, x.name, PROBLEM_SUFFIX, x.reference, x.inputs, x.flops, x.accept)
        if not isinstance(x, str | Path | None):
            raise UsageError(f"a problem is a speedtrap.Problem or a file, not {type(x).__name__}")
        return x

    def without_repeats(self, findings: Sequence[Finding]) -> list[Finding]:
        """No command can repeat a failure once its files are gone."""
        return [
            replace(it, details={key: text for key, text in it.details.items() if key != "repeat"})
            if self._written
            else it
            for it in findings
        ]


@contextmanager
def sending() -> Iterator[Sender]:
    with tempfile.TemporaryDirectory(prefix="speedtrap-") as folder:
        yield Sender(Path(folder))


class FunctionFile(Program):
    def __init__(self, path: Path) -> None:
        self.path = path

    def load(self) -> Function:
        return as_function(read(self.path))

    def sources(self) -> list[Path]:
        return [source_of(self.path)]
