"""Names an op and a kernel so that the judge and a worker can each load their own copy."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any

from speedtrap.core.dtypes import PRECISIONS
from speedtrap.core.errors import UsageError, unknown
from speedtrap.core.kernel import Kernel
from speedtrap.core.op import Op
from speedtrap.core.record import ALL_INPUTS
from speedtrap.formats.gradients.library_op import WithGradients
from speedtrap.formats.loose import is_file_name, loose_kernel, op_of_file
from speedtrap.formats.outside.detect import load_problem
from speedtrap.formats.outside.problem import OutsideProblem
from speedtrap.formats.revisions import check_out, split_revision
from speedtrap.formats.shapes import MOST_CASES
from speedtrap.formats.source import parse_assignment
from speedtrap.library.baselines import baselines_of
from speedtrap.ops.registry import all_kernels, get_op, kernels_of

Assignments = str | Sequence[str] | Mapping[str, Any] | None
"""`name=value` once or several times, or a mapping."""


def combinations(given: Assignments, option: str) -> list[dict[str, Any]]:
    """A name that is given several values takes each, with each value of the other names."""
    if isinstance(given, Mapping):
        return [dict(given)]
    values: dict[str, dict[str, Any]] = {}
    for text in [given] if isinstance(given, str) else given or ():
        name, value = parse_assignment(text, option)
        values.setdefault(name, {})[repr(value)] = value
    choices = [each.values() for each in values.values()]
    if (count := math.prod(map(len, choices))) > MOST_CASES:
        raise UsageError(f"{option} makes {count:,} cases, more than the limit of {MOST_CASES:,}")
    return [dict(zip(values, chosen, strict=True)) for chosen in product(*choices)]


def assignments(given: Assignments, option: str) -> dict[str, Any]:
    """For a command that runs one case, so that each name may have only one value."""
    first, *others = combinations(given, option)
    for name in (it for other in others for it in first if repr(other[it]) != repr(first[it])):
        raise UsageError(f"{option} gives {name} several values, and this command takes one")
    return first


@dataclass(frozen=True)
class ProblemSpec:
    op: str
    """The name of an op, or the absolute path of a problem in an outside format."""
    settings: tuple[tuple[str, Any], ...] = ()
    inputs: str = ALL_INPUTS
    """Which values kernels are judged on: the problem's own, or stronger ones too."""
    backward: bool = False
    workloads: str | None = None

    @property
    def outside(self) -> bool:
        return Path(self.op).is_absolute()

    def load(self) -> Op:
        if self.outside:
            workloads = Path(self.workloads) if self.workloads else None
            return load_problem(Path(self.op), dict(self.settings), self.backward, workloads)
        if self.workloads:
            raise UsageError(f"--workloads is for a definition in JSON; {self.op} takes --shapes")
        return WithGradients(get_op(self.op)) if self.backward else get_op(self.op)


def problem_spec(problem: str | Path, settings: Assignments = None) -> ProblemSpec:
    """From an op's name or a problem's file, and the values of `--set`."""
    name, values = str(problem), assignments(settings, "--set")
    if isinstance(problem, Path) or is_file_name(name):
        return ProblemSpec(str(Path(name).absolute()), tuple(values.items()))
    if values:
        raise UsageError(f"--set is for a problem file; {name} takes --shape and --option")
    return ProblemSpec(name)


def named_kernels(op: Op) -> dict[str, Kernel]:
    """Those that need no file. An outside problem has only its baselines."""
    if isinstance(op, OutsideProblem):
        return {kernel.name: kernel for kernel in baselines_of(op)}
    return op.kernels if isinstance(op, WithGradients) else kernels_of(op.name)


def named_kernel(op: Op, name: str) -> Kernel:
    if name not in (kernels := named_kernels(op)):
        raise unknown(f"{op.name} kernel", name, kernels)
    return kernels[name]


@dataclass(frozen=True)
class KernelSpec:
    problem: ProblemSpec
    name: str
    """A registered name, or the absolute path of a file."""
    precision: str | None = None
    """The class that a file declares."""
    revision: str | None = None
    """Where in git the file came from."""

    @property
    def path(self) -> Path | None:
        return Path(self.name) if is_file_name(self.name) else None

    def load(self, op: Op) -> Kernel:
        """Runs none of the kernel's code: that waits for `program.load()`, in a worker."""
        if not self.path:
            return named_kernel(op, self.name)
        kernel = loose_kernel(self.path, op)
        name = f"{kernel.name}@{self.revision}" if self.revision else kernel.name
        return replace(kernel, name=name, precision=self.precision or kernel.precision)


def _resolve(kernel: str | Path) -> tuple[str, str | None]:
    name = str(kernel)
    if parts := split_revision(name):
        return str(check_out(*parts)), parts[0]
    return (str(Path(name).absolute()) if is_file_name(name) else name), None


def kernel_spec(
    problem: ProblemSpec, kernel: str | Path, precision: str | None = None
) -> KernelSpec:
    """From a name, a file or `REV:path`."""
    if precision is not None and precision not in PRECISIONS:
        raise unknown("precision class", precision, PRECISIONS)
    name, revision = _resolve(kernel)
    return KernelSpec(problem, name, precision, revision)


def _op_of(kernel: str | Path) -> str:
    name, _ = _resolve(kernel)
    if is_file_name(name):
        return op_of_file(Path(name))
    kernels = all_kernels()
    ops = [it.op for it in kernels if it.name == name]
    if not ops:
        raise unknown("kernel", name, (it.name for it in kernels))
    if len(ops) > 1 and "matmul" not in ops:
        raise UsageError(f"{name} is a kernel of {' and '.join(ops)}; choose one with --op")
    return "matmul" if "matmul" in ops else ops[0]


def choose_problem(
    op: str | None, problem: str | Path | None, settings: Assignments, kernels: Sequence[str | Path]
) -> ProblemSpec:
    """What the user named, or else the op that the kernels are for."""
    if op and problem:
        raise UsageError("name either an op or a --problem, not both")
    if problem:
        return problem_spec(Path(problem), settings)
    telling = [it for it in kernels if not str(it).startswith("torch") or is_file_name(str(it))]
    telling.sort(key=lambda it: not is_file_name(str(it)))  # Several ops may share a name.
    first = next(iter(telling or kernels), None)
    return problem_spec(op or (_op_of(first) if first else "matmul"), settings)
