"""Tells a problem's format by the names that its file defines."""

from pathlib import Path

from speedtrap.core.case import DIRECTIONS
from speedtrap.core.errors import UsageError
from speedtrap.formats.blame import describe
from speedtrap.formats.callables.files import PROBLEM_SUFFIX
from speedtrap.formats.outside.definition import Definition
from speedtrap.formats.outside.function_problem import FunctionProblem
from speedtrap.formats.outside.functional import BackwardTask, FunctionalTask
from speedtrap.formats.outside.gpu_mode import GpuModeTask
from speedtrap.formats.outside.kernelbench import KernelBenchProblem
from speedtrap.formats.outside.problem import OutsideProblem
from speedtrap.formats.source import Settings, defined_names, parse, read_text

_TASK_FILES = ("reference.py", "func_forward.py", "definition.json")
_BY_SUFFIX: dict[str, type[OutsideProblem]] = {PROBLEM_SUFFIX: FunctionProblem, ".json": Definition}


def problem_file(path: Path, backward: bool = False) -> Path:
    """The file of a task that is named by its folder or its task.yml; else `path`."""
    folder = path.parent if path.name == "task.yml" else path
    names = ("func_backward.py",) * backward + _TASK_FILES
    return next((folder / name for name in names if (folder / name).is_file()), path)


def format_of(path: Path) -> type[OutsideProblem] | None:
    if path.suffix in _BY_SUFFIX:
        return _BY_SUFFIX[path.suffix]
    try:
        names = defined_names(parse(path))
    except (SyntaxError, ValueError) as error:
        if isinstance(error, UsageError):
            raise
        raise UsageError(f"{path} is not valid Python: {describe(error, path)}") from None
    if "PROBLEM" in names:
        return FunctionProblem
    if {"generate_input", "ref_kernel"} <= names:
        return GpuModeTask
    if {"Model", "get_inputs"} <= names:
        if "AutogradFunction.backward_fn" in read_text(path):
            return BackwardTask
        return FunctionalTask if names & {"module_fn", "forward_fn"} else KernelBenchProblem
    return None


def load_problem(
    path: Path, settings: Settings, backward: bool = False, workloads: Path | None = None
) -> OutsideProblem:
    path = problem_file(path, backward)
    if path.is_dir():
        raise UsageError(f"{path} is not one problem: it has no {' or '.join(_TASK_FILES)}")
    if path.suffix not in (".py", *_BY_SUFFIX) and path.exists():
        raise UsageError(f"{path}: a problem is a Python file, or a definition in JSON")
    if (kind := format_of(path)) is None:
        raise UsageError(
            f"{path} is in no known problem format: it must define PROBLEM, or Model and "
            "get_inputs, or generate_input and ref_kernel"
        )
    if workloads and kind is not Definition:
        raise UsageError(f"--workloads is for a definition in JSON, and {path.name} is none")
    problem = Definition(path, settings, workloads) if kind is Definition else kind(path, settings)
    if backward and not problem.directions:
        problem.directions = DIRECTIONS
    return problem
