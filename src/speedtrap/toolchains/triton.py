"""Triton. It compiles at run time into its own cache; units compile for Hopper with no GPU."""

import os
import shutil
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Any

from speedtrap.core.errors import BuildError
from speedtrap.core.kernel import Unit
from speedtrap.core.toolchain import Toolchain
from speedtrap.toolchains.cache import Entry
from speedtrap.toolchains.python import ModuleProgram, package_version


def _version() -> str | None:
    """Triton builds its launchers in C when a kernel first runs, and fails with no compiler."""
    has_c = os.environ.get("CC") or shutil.which("gcc") or shutil.which("clang")
    return package_version("triton") if has_c else None


TOOLCHAIN = Toolchain(
    "triton",
    _version,
    "`pip install '.[triton]'` in speedtrap's clone (Linux only), with gcc or clang",
)

_ONE_AT_A_TIME = threading.Lock()  # Triton's settings are global.


@dataclass(frozen=True)
class TritonUnit:
    """One specialisation of a `triton.jit` function, with its pointers and integers aligned."""

    function: Any
    types: Mapping[str, str]
    """The type of each run-time argument; `i32` if not given."""
    constants: Mapping[str, Any]
    options: Mapping[str, Any] = field(default_factory=dict)

    @property
    def label(self) -> str:
        settings = {**self.constants, **self.options}
        words = [self.function.__name__, *dict.fromkeys(self.types.values())]
        return " ".join([*words, *(f"{key}={value}" for key, value in settings.items())])

    def build(self) -> Path:
        entry = Entry(f"{self.function.__name__}.cubin", [self.function.cache_key, self.label])
        return entry.get(TOOLCHAIN.version(), self._compile, TOOLCHAIN.remedy)

    def _source(self, signature: dict[str, str]) -> Any:
        from triton.compiler import ASTSource

        aligned = {
            (index,): [["tt.divisibility", 16]]
            for index, kind in enumerate(signature.values())
            if kind.startswith(("*", "i"))
        }
        return ASTSource(self.function, signature, dict(self.constants), aligned)

    def _compile(self, target: Path) -> str:
        import triton
        from triton.backends.compiler import GPUTarget

        signature = {
            name: "constexpr" if name in self.constants else self.types.get(name, "i32")
            for name in self.function.arg_names
        }
        source = self._source(signature)
        try:
            with _ONE_AT_A_TIME, triton.knobs.compilation.scope():
                triton.knobs.compilation.always_compile = True  # So that the noted time is true.
                compiled = triton.compile(source, GPUTarget("cuda", 90, 32), dict(self.options))
        except triton.TritonError as error:
            raise BuildError(f"{self.label} does not compile:\n{error}") from error
        target.write_bytes(compiled.asm["cubin"])
        return f"{compiled.metadata.shared} bytes of shared memory"


class TritonProgram(ModuleProgram):
    """The module also defines `units()`, which lists the specialisations worth inspecting."""

    toolchain = TOOLCHAIN

    def units(self) -> Sequence[Unit]:
        units: Sequence[Unit] = import_module(self.module).units()
        return units
