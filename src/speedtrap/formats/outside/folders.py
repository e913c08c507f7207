"""Pairs a folder of problems with a folder of solutions."""

import re
from pathlib import Path

from speedtrap.core.errors import UsageError
from speedtrap.formats.outside.detect import problem_file
from speedtrap.formats.source import read_text

_PROBLEM = re.compile(r"^def (get_inputs|generate_input)\b", re.M)
_SOLUTION = re.compile(r"^(class ModelNew|def custom_kernel|def forward)\b|PYBIND11_MODULE", re.M)
_MOST_FILES = 20_000


def is_collection(path: str | Path | None) -> bool:
    """Whether it is a folder of problems, and not the folder of one task."""
    return path is not None and problem_file(Path(path), backward=True).is_dir()


def _natural(path: Path) -> list[tuple[int, str]]:
    return [(len(it), it) if it.isdigit() else (0, it) for it in re.split(r"(\d+)", str(path))]


def _files(folder: Path, suffixes: tuple[str, ...]) -> list[Path]:
    found = []
    for count, path in enumerate(folder.rglob("*")):
        if count > _MOST_FILES:
            raise UsageError(f"{folder} holds more than {_MOST_FILES:,} files")
        hidden = any(part.startswith(".") for part in path.relative_to(folder).parts)
        if path.suffix in suffixes and path.is_file() and not hidden:
            found.append(path)
    return sorted(found, key=_natural)


def problems_in(folder: Path) -> list[Path]:
    """In a task's folder only its own file counts; and no solution is a problem."""
    files = [it for it in _files(folder, (".py",)) if problem_file(it.parent) in (it, it.parent)]
    texts = ((path, read_text(path)) for path in files)
    found = [path for path, it in texts if _PROBLEM.search(it) and "class ModelNew" not in it]
    if not found:
        raise UsageError(f"{folder} holds no problem in a known format")
    return found


def task_of(problem: Path) -> Path:
    return problem.parent if problem_file(problem.parent) == problem else problem.with_suffix("")


def _numbers(path: Path) -> tuple[str | None, str | None]:
    """The level and the number in `level1/19_ReLU` or `level_1_problem_19_sample_0_kernel`."""
    levels = re.findall(r"level_?(\d+)", str(path))
    number = re.search(r"(?:^|problem_|task_)(\d+)(?:\D|$)", path.name)
    return levels[-1] if levels else None, number[1] if number else None


def _fit(solution: Path, folder: Path, problem: Path) -> int:
    """Higher is closer; 0 if the solution is not for this problem."""
    task = task_of(problem)
    (level, number), (own_level, own_number) = _numbers(task), _numbers(solution)
    if level and own_level and level != own_level:
        return 0
    if task.name in (solution.stem, *solution.relative_to(folder).parts[:-1]):
        return 2000
    if re.search(rf"(^|[_.-]){re.escape(task.name)}($|[_.-])", solution.stem):
        return 2 + len(task.name)
    return int(number is not None and number == own_number)


def pairs(problems: Path, solutions: Path) -> tuple[dict[Path, list[Path]], list[Path]]:
    """The solutions of each problem, and those that fit no problem or fit several.

    A solution has its problem's name in its own or in its folder's, or else the problem's number.
    """
    found: dict[Path, list[Path]] = {problem: [] for problem in problems_in(problems)}
    strays: list[Path] = []
    for solution in _files(solutions, (".py", ".cu", ".cpp")):
        fits = {it: _fit(solution, solutions, it) for it in found}
        best = [it for it, fit in fits.items() if fit and fit == max(fits.values())]
        beside = any(solution.samefile(it) or task_of(it) in solution.parents for it in best)
        if not _SOLUTION.search(read_text(solution)) and (beside or not best):
            continue
        if solution.stem == "backward":
            continue
        (found[best[0]] if len(best) == 1 else strays).append(solution)
    return found, strays
