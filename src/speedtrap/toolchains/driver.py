"""The CUDA driver, called directly: runs PTX and cubins with no compiler and no extra package."""

import ctypes
from collections.abc import Sequence
from ctypes import byref, c_char_p, c_void_p
from functools import cache
from typing import Any

from speedtrap.core.errors import LaunchError, Unavailable

_MAX_DYNAMIC_SHARED_BYTES = 8  # A CUfunction_attribute.


@cache
def _driver() -> ctypes.CDLL:
    try:
        return ctypes.CDLL("libcuda.so.1")
    except OSError as error:
        raise Unavailable(f"the NVIDIA driver cannot be loaded: {error}") from error


def call(name: str, *arguments: Any) -> None:
    if status := getattr(_driver(), name)(*arguments):
        text = c_char_p()
        _driver().cuGetErrorString(status, byref(text))
        raise LaunchError(f"{name} failed: {(text.value or b'unknown error').decode()}")


class Function:
    """A kernel in a PTX or cubin image, loaded into the context that is current."""

    def __init__(self, image: bytes, name: str, shared_bytes: int = 0) -> None:
        module, self._handle, self._shared_bytes = c_void_p(), c_void_p(), shared_bytes
        call("cuModuleLoadData", byref(module), image + b"\0")
        call("cuModuleGetFunction", byref(self._handle), module, name.encode())
        if shared_bytes:
            call("cuFuncSetAttribute", self._handle, _MAX_DYNAMIC_SHARED_BYTES, shared_bytes)

    def launch(
        self,
        grid: tuple[int, int, int],
        block: tuple[int, int, int],
        arguments: Sequence[Any],
        stream: int,
    ) -> None:
        """`arguments` are ctypes values."""
        pointers = (c_void_p * len(arguments))(*map(ctypes.addressof, arguments))
        shape = (*grid, *block, self._shared_bytes)
        call("cuLaunchKernel", self._handle, *shape, c_void_p(stream), pointers, None)


class Event:
    def __init__(self) -> None:
        self._handle = c_void_p()
        call("cuEventCreate", byref(self._handle), 0)

    def record(self, stream: int) -> None:
        call("cuEventRecord", self._handle, c_void_p(stream))

    def seconds_since(self, earlier: "Event") -> float:
        """Waits for this event."""
        milliseconds = ctypes.c_float()
        call("cuEventSynchronize", self._handle)
        call("cuEventElapsedTime", byref(milliseconds), earlier._handle, self._handle)
        return milliseconds.value / 1e3
