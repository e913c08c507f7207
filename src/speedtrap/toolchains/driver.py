"""The CUDA driver, through cuda-bindings: runs PTX and cubins with no compiler."""

import ctypes
from collections.abc import Sequence
from functools import cache
from types import SimpleNamespace
from typing import Any

from speedtrap.core.errors import LaunchError, Unavailable

_MAP_BYTES = 128


@cache
def api() -> Any:
    """The names in cuda.bindings.driver, which is slow to import. They are copied, so that a
    kernel under the judge gains nothing by patching that module."""
    try:
        from cuda.bindings import driver

        driver.cuDriverGetVersion()
    except Exception as error:  # Which kind it is depends on the version of cuda-bindings.
        raise Unavailable(f"the NVIDIA driver cannot be loaded: {error}") from error
    return SimpleNamespace(**vars(driver))


def describe(status: int) -> str:
    try:
        _, text = api().cuGetErrorString(api().CUresult(status))
    except ValueError:
        text = None
    return str(text.decode()) if text else f"CUDA error {status}"


def call(name: str, *arguments: Any) -> Any:
    """Calls the driver's function of that name, and returns its result if it has one."""
    try:
        status, *results = getattr(api(), name)(*arguments)
    except RuntimeError as error:
        raise Unavailable(f"the NVIDIA driver is too old to have {name}") from error
    if status:
        raise LaunchError(f"{name} failed: {describe(status)}")
    return results[0] if results else None


@cache
def version() -> tuple[int, int] | None:
    """The newest CUDA that the driver supports; None if there is no driver."""
    try:
        number = ctypes.c_int()  # Not through api(): `list` and each first call ask this.
        ctypes.CDLL("libcuda.so.1").cuDriverGetVersion(ctypes.byref(number))
    except OSError:
        return None
    return number.value // 1000, number.value % 1000 // 10


def too_old_for(needed: tuple[int, int]) -> str | None:
    """Why this machine's driver cannot run code for that version of CUDA, if it cannot."""
    if (found := version()) is None or found >= needed:
        return None
    return (
        "the NVIDIA driver supports CUDA {}.{}, and this needs {}.{}; ".format(*found, *needed)
        + "update the driver"
    )


def capability(device: int) -> tuple[int, int]:
    names = api().CUdevice_attribute
    return (
        call("cuDeviceGetAttribute", names.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device),
        call("cuDeviceGetAttribute", names.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device),
    )


class Function:
    """A kernel in a PTX or cubin image, loaded into the context that is current."""

    def __init__(self, image: bytes, name: str, shared_bytes: int = 0) -> None:
        module = call("cuModuleLoadData", image + b"\0")
        self._handle = call("cuModuleGetFunction", module, name.encode())
        self._shared_bytes = shared_bytes
        if shared_bytes:
            most = api().CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
            call("cuFuncSetAttribute", self._handle, most, shared_bytes)

    def launch(
        self,
        grid: tuple[int, int, int],
        block: tuple[int, int, int],
        arguments: Sequence[Any],
        stream: int,
    ) -> None:
        """`arguments` are ctypes values."""
        pointers = (ctypes.c_void_p * len(arguments))(*map(ctypes.addressof, arguments))
        shape = (*grid, *block, self._shared_bytes)
        call("cuLaunchKernel", self._handle, *shape, stream, ctypes.addressof(pointers), 0)

    def resident_clusters(self, blocks: int, threads: int, stream: int) -> int:
        """How many clusters of that many blocks fit at once where the stream runs."""
        attribute, config = api().CUlaunchAttribute(), api().CUlaunchConfig()
        attribute.id = api().CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION
        cluster = attribute.value.clusterDim
        cluster.x, cluster.y, cluster.z = blocks, 1, 1
        config.gridDimX, config.gridDimY, config.gridDimZ = blocks, 1, 1
        config.blockDimX, config.blockDimY, config.blockDimZ = threads, 1, 1
        config.sharedMemBytes, config.hStream = self._shared_bytes, stream
        config.attrs, config.numAttrs = [attribute], 1
        status, clusters = api().cuOccupancyMaxActiveClusters(self._handle, config)
        return 0 if status else int(clusters)


def tensor_map(address: int, lines: int, width: int, line_stride: int, box_lines: int) -> Any:
    """A kernel argument that describes to TMA a matrix of 16-bit elements.

    Its boxes are `box_lines` lines of 128 bytes, swizzled as wgmma expects. Sizes and the stride
    count elements.
    """
    cu = api()
    encoded = call(
        "cuTensorMapEncodeTiled",
        *(cu.CUtensorMapDataType.CU_TENSOR_MAP_DATA_TYPE_UINT16, 2, address),
        [cu.cuuint64_t(width), cu.cuuint64_t(lines)],
        [cu.cuuint64_t(2 * line_stride)],
        [cu.cuuint32_t(64), cu.cuuint32_t(box_lines)],
        [cu.cuuint32_t(1), cu.cuuint32_t(1)],
        cu.CUtensorMapInterleave.CU_TENSOR_MAP_INTERLEAVE_NONE,
        cu.CUtensorMapSwizzle.CU_TENSOR_MAP_SWIZZLE_128B,
        cu.CUtensorMapL2promotion.CU_TENSOR_MAP_L2_PROMOTION_L2_256B,
        cu.CUtensorMapFloatOOBfill.CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE,
    )
    return ctypes.create_string_buffer(ctypes.string_at(encoded.getPtr(), _MAP_BYTES), _MAP_BYTES)


def enter_device(index: int) -> None:
    """Gives this thread a context on that GPU: a new thread has none. One that is current there
    already, such as a green context, stays."""
    if not int(call("cuCtxGetCurrent")) or int(call("cuCtxGetDevice")) != index:
        call("cuCtxSetCurrent", _primary_context(index))


@cache
def _primary_context(index: int) -> Any:
    return call("cuDevicePrimaryCtxRetain", index)


def multiprocessors(stream: int) -> int:
    """The SMs that a stream runs on: fewer than the card's in a green context."""
    kind = api().CUdevResourceType.CU_DEV_RESOURCE_TYPE_SM
    return int(call("cuCtxGetDevResource", call("cuStreamGetCtx", stream), kind).sm.smCount)


class Event:
    def __init__(self) -> None:
        self._handle = call("cuEventCreate", 0)

    def record(self, stream: int) -> None:
        call("cuEventRecord", self._handle, stream)

    def seconds_since(self, earlier: "Event") -> float:
        """Waits for this event."""
        call("cuEventSynchronize", self._handle)
        return float(call("cuEventElapsedTime", earlier._handle, self._handle)) / 1e3
