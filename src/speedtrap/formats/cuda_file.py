"""A user's .cu file as a library. Imports no PyTorch, so that its build can start first."""

import ctypes
import threading
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from speedtrap.core.errors import LaunchError, SpeedtrapError
from speedtrap.formats.source import read_text
from speedtrap.toolchains import driver
from speedtrap.toolchains.cuda import CudaLibrary
from speedtrap.toolchains.native import Call

_MAJOR, _MINOR = 75, 76  # Each a CUdevice_attribute.


class CudaFile(CudaLibrary):
    """Built for one compute capability. A launch that failed unnoticed is still an error."""

    def __init__(self, source: Path, capability: tuple[int, int]) -> None:
        major, minor = capability
        super().__init__(source, architectures=(f"{major}{minor}" + "a" * (major >= 9),))

    def flags(self) -> list[str]:
        return [*super().flags(), "-lineinfo", "--pre-include=formats/pending_error.h"]

    @cached_property
    def call(self) -> Call:
        launch = super().call
        pending = ctypes.CDLL(str(self.build())).speedtrap_pending_error
        pending.restype = ctypes.c_char_p

        def call(arguments: bytes) -> None:
            launch(arguments)
            if error := pending():
                raise LaunchError(f"a launch failed, yet it returned kOk: {error.decode()}")

        return call


def _build_for_first_gpu(path: Path) -> None:
    major, minor = ctypes.c_int(), ctypes.c_int()
    with suppress(SpeedtrapError, OSError):  # The worker's own build will report it.
        if "PYBIND11_MODULE" not in read_text(path):
            driver.call("cuInit", 0)
            driver.call("cuDeviceGetAttribute", ctypes.byref(major), _MAJOR, 0)
            driver.call("cuDeviceGetAttribute", ctypes.byref(minor), _MINOR, 0)
            CudaFile(path, (major.value, minor.value)).build()


def build_early(kernel: str) -> None:
    """If it is a .cu file, starts to fill the cache while PyTorch is imported."""
    if kernel.endswith(".cu"):
        threading.Thread(target=_build_for_first_gpu, args=[Path(kernel)]).start()
