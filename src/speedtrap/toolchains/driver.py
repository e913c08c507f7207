"""The CUDA driver, called directly: runs PTX and cubins with no compiler and no extra package."""

import ctypes
from collections.abc import Sequence
from ctypes import byref, c_char_p, c_uint32, c_uint64, c_void_p
from functools import cache
from typing import Any

from speedtrap.core.errors import LaunchError, Unavailable

_MAX_DYNAMIC_SHARED_BYTES = 8  # A CUfunction_attribute.
_CLUSTER_DIMENSION = 4  # A CUlaunchAttributeID.
_MAP_BYTES, _MAP_ALIGNMENT = 128, 64
_UINT16, _SWIZZLE_128B, _L2_PROMOTION_256B = 1, 3, 3  # Values of the CUtensorMap enums.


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


class _LaunchConfig(ctypes.Structure):
    _fields_ = (
        ("grid_block_and_shared_bytes", c_uint32 * 7),
        ("stream", c_void_p),
        ("attributes", c_void_p),
        ("attribute_count", c_uint32),
    )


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

    def resident_clusters(self, blocks: int, threads: int) -> int:
        """How many clusters of that many blocks fit on the card at once."""
        attribute, clusters = (c_uint32 * 18)(_CLUSTER_DIMENSION, 0, blocks, 1, 1), ctypes.c_int()
        sizes = (c_uint32 * 7)(blocks, 1, 1, threads, 1, 1, self._shared_bytes)
        config = _LaunchConfig(sizes, None, ctypes.addressof(attribute), 1)
        call("cuOccupancyMaxActiveClusters", byref(clusters), self._handle, byref(config))
        return clusters.value


def tensor_map(address: int, lines: int, width: int, line_stride: int, box_lines: int) -> Any:
    """A kernel argument that describes to TMA a matrix of 16-bit elements.

    Its boxes are `box_lines` lines of 128 bytes, swizzled as wgmma expects. Sizes and the stride
    count elements.
    """
    room = ctypes.create_string_buffer(_MAP_BYTES + _MAP_ALIGNMENT)
    result = (ctypes.c_char * _MAP_BYTES).from_buffer(
        room, -ctypes.addressof(room) % _MAP_ALIGNMENT
    )
    sizes, strides = (c_uint64 * 2)(width, lines), (c_uint64 * 1)(2 * line_stride)
    box, steps = (c_uint32 * 2)(64, box_lines), (c_uint32 * 2)(1, 1)
    shape = (_UINT16, 2, c_void_p(address), sizes, strides, box, steps)
    call("cuTensorMapEncodeTiled", result, *shape, 0, _SWIZZLE_128B, _L2_PROMOTION_256B, 0)
    return result


def enter_device(index: int) -> None:
    """Gives this thread the context that PyTorch uses. A new thread has none."""
    context = c_void_p()
    call("cuCtxGetCurrent", byref(context))
    if context.value != _primary_context(index).value:
        call("cuCtxSetCurrent", _primary_context(index))


@cache
def _primary_context(index: int) -> c_void_p:
    device, context = ctypes.c_int(), c_void_p()
    call("cuDeviceGet", byref(device), index)
    call("cuDevicePrimaryCtxRetain", byref(context), device)
    return context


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
