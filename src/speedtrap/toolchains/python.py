"""Kernels that are Python functions: PyTorch code, and the base for languages embedded in it."""

import platform
from collections.abc import Callable
from importlib import import_module, metadata
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from speedtrap.core.kernel import Program
from speedtrap.core.toolchain import Toolchain

TOOLCHAIN = Toolchain("python", platform.python_version, "")


def package_version(name: str) -> str | None:
    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:
        return None


class ModuleProgram(Program):
    """A function in a module that is imported only when the kernel is loaded."""

    toolchain = TOOLCHAIN

    def __init__(self, module: str, function: str) -> None:
        self.module = module
        self.function = function

    def load(self) -> Callable[..., Any]:
        function: Callable[..., Any] = getattr(import_module(self.module), self.function)
        return function

    def sources(self) -> list[Path]:
        spec = find_spec(self.module)
        return [Path(spec.origin)] if spec and spec.origin else []

    def missing(self) -> str | None:
        return None if self.toolchain.version() else self.toolchain.remedy
