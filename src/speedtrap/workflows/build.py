"""`build`: fill the cache, with or without a GPU."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from speedtrap.core.errors import BuildError, Unavailable, unknown
from speedtrap.core.kernel import Kernel, Unit
from speedtrap.ops.registry import all_kernels, get_op
from speedtrap.toolchains.parallel import cores
from speedtrap.workflows.progress import Progress, silent


@dataclass(frozen=True)
class Built:
    kernel: Kernel
    binaries: list[Path]
    error: BuildError | Unavailable | None = None

    @property
    def state(self) -> str:
        if self.error is None:
            return "built"
        return "failed" if isinstance(self.error, BuildError) else "skipped"

    def to_json(self) -> dict[str, Any]:
        return {
            "op": self.kernel.op,
            "kernel": self.kernel.name,
            "state": self.state,
            "binaries": list(map(str, self.binaries)),
            "error": self.error and str(self.error),
        }


def exit_status(results: Sequence[Built]) -> int:
    states = {built.state for built in results}
    return 1 if "failed" in states else 3 if states == {"skipped"} else 0


def select(op: str | None, names: Sequence[str]) -> list[Kernel]:
    kernels = all_kernels(op)
    for name in set(names) - {kernel.name for kernel in kernels}:
        raise unknown("kernel", name, (kernel.name for kernel in kernels))
    return [kernel for kernel in kernels if not names or kernel.name in names]


def units_of(kernel: Kernel) -> list[Unit]:
    """For an op's best kernel in a language, also those of its backward pass and other steps."""
    of_steps = [it for step in get_op(kernel.op).own_steps() for it in step.kernels.values()]
    alike = [it for it in of_steps if (it.language, it.rank) == (kernel.language, kernel.rank)]
    return [*{id(unit): unit for it in (kernel, *alike) for unit in it.program.units()}.values()]


def _units(kernel: Kernel) -> Sequence[Unit] | Unavailable:
    reason = kernel.program.missing()
    return Unavailable(reason) if reason else units_of(kernel)


def build(kernels: Sequence[Kernel], progress: Progress = silent) -> Iterator[Built]:
    """Compiles in parallel, and yields each kernel that has anything to compile."""
    plans = [(kernel, units) for kernel in kernels if (units := _units(kernel))]
    pool = ThreadPoolExecutor(cores())
    try:
        all_units = [unit for _, units in plans if isinstance(units, Sequence) for unit in units]
        jobs = {key: pool.submit(it.build) for key, it in {id(u): u for u in all_units}.items()}
        done = 0
        for kernel, units in plans:
            if isinstance(units, Unavailable):
                yield Built(kernel, [], units)
                continue
            binaries, failure = [], None
            for unit in units:
                progress(kernel.name, done / len(all_units))
                done += 1
                try:
                    binaries.append(jobs[id(unit)].result())
                except (BuildError, Unavailable) as error:
                    failure = failure or error
            yield Built(kernel, binaries, failure)
    finally:
        pool.shutdown(cancel_futures=True)
