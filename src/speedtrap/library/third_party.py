"""Other projects' kernels as baselines. Each races by default where its package is installed."""

from collections.abc import Sequence
from importlib.util import find_spec

from speedtrap.core.dtypes import FLOATS
from speedtrap.core.kernel import HOPPER, Kernel
from speedtrap.toolchains.python import ModuleProgram


def installed(*modules: str) -> str | None:
    return next(filter(find_spec, modules), None)


class _OptionalProgram(ModuleProgram):
    def __init__(self, module: str, function: str, project: str, needs: Sequence[str]) -> None:
        super().__init__(module, function)
        self._project, self._needs = project, needs

    def missing(self) -> str | None:
        return None if installed(*self._needs) else f"install {self._project}"


def third_party_kernel(
    op: str,
    name: str,
    project: str,
    needs: Sequence[str],
    dtypes: tuple[str, ...] = FLOATS,
    capability: tuple[int, int] = HOPPER,
) -> Kernel:
    """`name` is a function of the op's third_party.py. It `needs` any one of those modules."""
    return Kernel(
        op=op,
        name=name,
        language="pytorch",
        description=f"{project}, where it is installed",
        program=_OptionalProgram(f"speedtrap.ops.{op}.third_party", name, project, needs),
        dtypes=dtypes,
        capability=capability,
        baseline=True,
        rank=3,
        author=project,
    )
