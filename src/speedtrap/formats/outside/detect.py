"""Tells a problem's format by the names that its file defines."""

from pathlib import Path

from speedtrap.core.errors import UsageError
from speedtrap.formats.blame import describe
from speedtrap.formats.outside.functional import FunctionalTask
from speedtrap.formats.outside.gpu_mode import GpuModeTask
from speedtrap.formats.outside.kernelbench import KernelBenchProblem
from speedtrap.formats.outside.problem import OutsideProblem
from speedtrap.formats.source import Settings, defined_names, parse, read_text

_TASK_FILES = ("reference.py", "func_forward.py")


def problem_file(path: Path) -> Path:
    """The Python file of a task that is named by its folder or its task.yml; else `path`."""
    folder = path.parent if path.name == "task.yml" else path
    return next((folder / name for name in _TASK_FILES if (folder / name).is_file()), path)


def format_of(path: Path) -> type[OutsideProblem] | None:
    try:
        names = defined_names(parse(path))
    except (SyntaxError, ValueError) as error:
        if isinstance(error, UsageError):
            raise
        raise UsageError(f"{path} is not valid Python: {describe(error, path)}") from None
    if {"generate_input", "ref_kernel"} <= names:
        return GpuModeTask
    if {"Model", "get_inputs"} <= names:
        if path.stem == "func_backward" or "AutogradFunction.backward_fn" in read_text(path):
            raise UsageError(f"{path} is a backward task, and gradients are not judged yet")
        return FunctionalTask if names & {"module_fn", "forward_fn"} else KernelBenchProblem
    return None


def load_problem(path: Path, settings: Settings) -> OutsideProblem:
    path = problem_file(path)
    if path.is_dir():
        raise UsageError(f"{path} is not one problem: it has no {' or '.join(_TASK_FILES)}")
    if path.suffix != ".py" and path.exists():
        raise UsageError(f"{path}: a problem is a Python file")
    if (kind := format_of(path)) is None:
        raise UsageError(
            f"{path} is in no known problem format: it must define Model and get_inputs, "
            "or generate_input and ref_kernel"
        )
    return kind(path, settings)
