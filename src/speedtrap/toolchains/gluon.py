"""Gluon, the lower-level language that ships inside Triton. It shares Triton's compiler."""

import threading
from pathlib import Path

from speedtrap.core.errors import BuildError
from speedtrap.core.toolchain import Toolchain
from speedtrap.toolchains import triton as triton_toolchain
from speedtrap.toolchains.python import ModuleProgram
from speedtrap.toolchains.triton import TritonProgram, TritonUnit

TOOLCHAIN = Toolchain(
    "gluon", triton_toolchain.TOOLCHAIN.version, triton_toolchain.TOOLCHAIN.remedy
)

_ONE_AT_A_TIME = threading.Lock()  # Triton's knobs are global.


class GluonUnit(TritonUnit):
    """One specialisation of a `gluon.jit` function."""

    def _compile(self, target: Path) -> str:
        import triton
        from triton.backends.compiler import GPUTarget
        from triton.experimental.gluon._runtime import GluonASTSource

        signature = {
            name: "constexpr" if name in self.constants else self.types.get(name, "i32")
            for name in self.function.arg_names
        }
        source = GluonASTSource(self.function, signature, dict(self.constants))
        try:
            # Past Triton's own cache, so that the time which ours notes is that of a compilation.
            with _ONE_AT_A_TIME, triton.knobs.compilation.scope():
                triton.knobs.compilation.always_compile = True
                compiled = triton.compile(source, GPUTarget("cuda", 90, 32), dict(self.options))
        except triton.TritonError as error:
            raise BuildError(f"{self.label} does not compile:\n{error}") from error
        target.write_bytes(compiled.asm["cubin"])
        return f"{compiled.metadata.shared} bytes of shared memory"


class GluonProgram(TritonProgram):
    """`function` and `units()` are in the module `launcher`, and the Gluon is in `source`."""

    toolchain = TOOLCHAIN

    def __init__(self, launcher: str, source: str, function: str) -> None:
        super().__init__(launcher, function)
        self._source = source

    def sources(self) -> list[Path]:
        return ModuleProgram(self._source, self.function).sources()
