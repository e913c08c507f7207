"""Who takes part in a race."""

from collections import Counter
from collections.abc import Sequence

import torch

from speedtrap.core.dtypes import FULL_PRECISION
from speedtrap.core.errors import UsageError
from speedtrap.core.kernel import Kernel
from speedtrap.core.op import Op
from speedtrap.formats.spec import ProblemSpec, kernel_spec, named_kernel, named_kernels
from speedtrap.library.kernels import obstacle
from speedtrap.runner.contender import Contender
from speedtrap.workflows.machine import DEVICES

NO_BASELINE = "none"


def own_kernels(op: Op, device: str, dtype: str, every: bool) -> list[str]:
    """Every kernel for this device and dtype, or each language's best that can run here."""
    fitting = [
        kernel
        for kernel in named_kernels(op).values()
        if not kernel.baseline and device in kernel.devices and dtype in kernel.dtypes
    ]
    if every:
        return [kernel.name for kernel in fitting]
    best: dict[str, Kernel] = {}
    for kernel in sorted(fitting, key=lambda kernel: -kernel.rank):
        wanted = kernel.rank and kernel.precision == FULL_PRECISION and kernel.language not in best
        if wanted and not obstacle(kernel, device):
            best[kernel.language] = kernel
    return [kernel.name for kernel in best.values()]


def shared_devices(kernels: Sequence[Kernel]) -> tuple[str, ...]:
    """Those that all the kernels run on; or any of them, if this machine has none of those."""
    shared = tuple(it for it in DEVICES if all(it in kernel.devices for kernel in kernels))
    if "cpu" in shared or (shared and torch.cuda.is_available()):
        return shared
    return tuple(it for it in DEVICES if any(it in kernel.devices for kernel in kernels))


def baselines_for(op: Op, device: str, named: Sequence[str]) -> list[str]:
    chosen = [name for name in dict.fromkeys(named) if name != NO_BASELINE]
    for name in chosen:
        if not named_kernel(op, name).baseline:
            raise UsageError(f"{name} is not a baseline; race it with --kernel")
    usual = (it for it in named_kernels(op).values() if it.baseline and it.rank)
    return (
        chosen
        if named
        else [it.name for it in usual if device in it.devices and not it.program.missing()]
    )


class Lineup:
    """The contenders of a run. Each has a label of its own, and keeps its worker between cases."""

    def __init__(
        self,
        spec: ProblemSpec,
        op: Op,
        device: str,
        timeout: float,
        precision: str | None,
        no_library: bool,
    ) -> None:
        self._new = lambda name: Contender(
            kernel_spec(spec, name, precision), op, device, timeout, no_library
        )
        self._pool: dict[tuple[str, int], Contender] = {}
        self._labels: Counter[str] = Counter()
        self.everyone: list[Contender] = []
        self.names: dict[Contender, str] = {}
        """As the user gave them."""

    def _contender(self, name: str, copy: int) -> Contender:
        if (name, copy) not in self._pool:
            contender = self._pool[name, copy] = self._new(name)
            self._labels[contender.label] += 1
            if self._labels[contender.label] > 1:
                contender.label += f"#{self._labels[contender.label]}"
            self.everyone.append(contender)
            self.names[contender] = name
        return self._pool[name, copy]

    def of(self, counts: Counter[str]) -> list[Contender]:
        return [self._contender(name, copy) for name in counts for copy in range(counts[name])]
