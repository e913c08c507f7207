"""Names an op and a kernel so that the judge and a worker can each load their own copy."""

from dataclasses import dataclass, replace
from pathlib import Path

from speedtrap.core.dtypes import PRECISIONS
from speedtrap.core.errors import UsageError, unknown
from speedtrap.core.kernel import Kernel
from speedtrap.core.op import Op
from speedtrap.formats.loose import is_file_name, loose_kernel, op_of_file
from speedtrap.ops.registry import all_kernels, get_kernel, get_op


@dataclass(frozen=True)
class ProblemSpec:
    op: str

    def load(self) -> Op:
        return get_op(self.op)


@dataclass(frozen=True)
class KernelSpec:
    problem: ProblemSpec
    name: str
    """A registered name, or the absolute path of a file."""
    precision: str | None = None
    """The class that a file declares."""

    def load(self, op: Op) -> Kernel:
        """Runs none of the kernel's code: that waits for `program.load()`, in a worker."""
        if not is_file_name(self.name):
            return get_kernel(op.name, self.name)
        kernel = loose_kernel(Path(self.name), op)
        return replace(kernel, precision=self.precision) if self.precision else kernel


def kernel_spec(
    problem: ProblemSpec, kernel: str | Path, precision: str | None = None
) -> KernelSpec:
    if precision is not None and precision not in PRECISIONS:
        raise unknown("precision class", precision, PRECISIONS)
    name = str(kernel)
    return KernelSpec(
        problem, str(Path(name).absolute()) if is_file_name(name) else name, precision
    )


def problem_of(kernel: str | Path) -> ProblemSpec:
    """The op that a kernel is for, where the user did not say."""
    name = str(kernel)
    if is_file_name(name):
        return ProblemSpec(op_of_file(Path(name)))
    kernels = all_kernels()
    ops = [it.op for it in kernels if it.name == name]
    if not ops:
        raise unknown("kernel", name, (it.name for it in kernels))
    if len(ops) > 1 and "matmul" not in ops:
        raise UsageError(f"{name} is a kernel of {' and '.join(ops)}; choose one with --op")
    return ProblemSpec("matmul" if "matmul" in ops else ops[0])
