"""Looks a request's kernels over before any job starts, and runs none of their code."""

from dataclasses import dataclass
from pathlib import Path

from speedtrap.core.errors import UsageError
from speedtrap.core.kernel import Kernel
from speedtrap.core.op import Op
from speedtrap.core.record import Finding
from speedtrap.formats.spec import kernel_spec
from speedtrap.workflows.request import Request


@dataclass(frozen=True)
class Screening:
    kernels: dict[str, Kernel]
    unusable: dict[str, Finding]
    """Files that are no kernel at all. Each fails, and does not stop the others."""

    def device(self, wanted: str | None) -> str | None:
        """None leaves the choice to the executor."""
        possible = {device for kernel in self.kernels.values() for device in kernel.devices}
        return wanted or ("cpu" if possible == {"cpu"} else None)


def screen(request: Request) -> Screening:
    """Raises for a name or a file that does not exist, and if no kernel is usable."""
    kernels: dict[str, Kernel] = {}
    errors: dict[str, UsageError] = {}
    ops: dict[str, Op] = {}
    request = request.each_setting()[0]
    for name in dict.fromkeys(request.kernels):
        try:
            spec = request.but(kernel=name).problem_spec()
            if spec.op not in ops:
                ops[spec.op] = spec.load()
            kernels[name] = kernel_spec(spec, name).load(ops[spec.op])
        except UsageError as error:
            if not Path(name).is_file():
                raise
            errors[name] = error
    if errors and not kernels:
        raise next(iter(errors.values()))
    return Screening(kernels, {name: Finding("build", str(it)) for name, it in errors.items()})


def with_op(request: Request, kernels: list[str]) -> Request:
    """Names the op that `kernels` are for, so that it still holds when they are split up."""
    if request.problem.op or request.problem.problem:
        return request
    return request.but(op=request.but(kernel=kernels).each_setting()[0].problem_spec().op)
