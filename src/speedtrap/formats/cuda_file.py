"""A user's .cu file as a library. Imports no PyTorch, so that its build can start first."""

import ctypes
import zlib
from collections.abc import Callable
from functools import cached_property
from pathlib import Path

from speedtrap.core.errors import LaunchError, UsageError
from speedtrap.toolchains.cuda import CudaLibrary
from speedtrap.toolchains.native import PACKAGE

_HEADER = "formats/pending_error.h"
_SHELL_CHARACTERS = '$`"'
"""nvcc hands its paths to a shell, in double quotes."""


class CudaFile(CudaLibrary):
    """Built for one compute capability. A launch that failed unnoticed is still an error."""

    def __init__(self, source: Path, capability: tuple[int, int]) -> None:
        if odd := set(str(source.absolute())) & set(_SHELL_CHARACTERS):
            raise UsageError(f"{source}: nvcc cannot take a path with {min(odd)} in it; rename it")
        major, minor = capability
        super().__init__(source, architectures=(f"{major}{minor}" + "a" * (major >= 9),))

    def flags(self) -> list[str]:
        version = zlib.crc32((PACKAGE / _HEADER).read_bytes())  # Puts it into the cache's key.
        added = ["-lineinfo", f"--pre-include={_HEADER}", f"-DSPEEDTRAP_PRE_INCLUDED={version}"]
        return [*super().flags(), *added]

    @cached_property
    def entry(self) -> Callable[[bytes], int]:
        launch, pending = self.loaded.speedtrap_run, self.loaded.speedtrap_pending_error
        pending.restype = ctypes.c_char_p

        def entry(arguments: bytes) -> int:
            status: int = launch(arguments)
            if not status and (error := pending()):
                raise LaunchError(f"a launch failed, yet it returned kOk: {error.decode()}")
            return status

        return entry
