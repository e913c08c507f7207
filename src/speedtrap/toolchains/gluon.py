"""Gluon, the lower-level language that ships inside Triton. It shares Triton's compiler."""

from pathlib import Path
from typing import Any

from speedtrap.core.toolchain import Toolchain
from speedtrap.toolchains import triton as triton_toolchain
from speedtrap.toolchains.python import ModuleProgram
from speedtrap.toolchains.triton import TritonProgram, TritonUnit

TOOLCHAIN = Toolchain(
    "gluon", triton_toolchain.TOOLCHAIN.version, triton_toolchain.TOOLCHAIN.remedy
)


class GluonUnit(TritonUnit):
    """One specialisation of a `gluon.jit` function."""

    def _source(self, signature: dict[str, str]) -> Any:
        from triton.experimental.gluon._runtime import GluonASTSource

        return GluonASTSource(self.function, signature, dict(self.constants))


class GluonProgram(TritonProgram):
    """`function` and `units()` are in the module `launcher`, and the Gluon is in `source`."""

    toolchain = TOOLCHAIN

    def __init__(self, launcher: str, source: str, function: str) -> None:
        super().__init__(launcher, function)
        self._source = source

    def sources(self) -> list[Path]:
        return ModuleProgram(self._source, self.function).sources()
