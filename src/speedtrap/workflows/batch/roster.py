"""The kernels of a batch, looked over without running any."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from speedtrap.core.errors import UsageError
from speedtrap.core.kernel import Kernel
from speedtrap.core.op import Op
from speedtrap.formats.spec import kernel_spec
from speedtrap.workflows.batch.tasks import Options, problem_for


class Roster:
    """A file that is no kernel at all must not stop the others: it is `unusable`, and fails. A
    name or a file that does not exist is the user's slip, and raises."""

    def __init__(self, names: Sequence[str], options: Options) -> None:
        self.kernels: dict[str, Kernel] = {}
        self.unusable: dict[str, UsageError] = {}
        ops: dict[str, Op] = {}
        for name in dict.fromkeys(names):
            try:
                spec = problem_for(name, options)
                if spec.op not in ops:
                    ops[spec.op] = spec.load()
                self.kernels[name] = kernel_spec(spec, name).load(ops[spec.op])
            except UsageError as error:
                if not Path(name).is_file():
                    raise
                self.unusable[name] = error
        if self.unusable and not self.kernels:
            raise next(iter(self.unusable.values()))

    def with_op(self, options: Options) -> Options:
        """The options, naming the op that most of the kernels are for if they name no problem."""
        if options.get("op") or options.get("problem") or not self.kernels:
            return options
        ((op, _),) = Counter(kernel.op for kernel in self.kernels.values()).most_common(1)
        return {**options, "op": op}

    def device(self, wanted: str | None) -> str | None:
        """None leaves the choice to the executor."""
        possible = {device for kernel in self.kernels.values() for device in kernel.devices}
        return wanted or ("cpu" if possible == {"cpu"} else None)
