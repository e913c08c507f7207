"""Makes a matmul of a Mojo file that takes `MatmulArgs`: one of ours, or a user's own."""

import ctypes
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

import torch
from torch import Tensor

from speedtrap.core.dtypes import FLOATS, dtype_name
from speedtrap.core.errors import UsageError
from speedtrap.core.kernel import Program
from speedtrap.library.arguments import stream_of
from speedtrap.library.steps import Steps
from speedtrap.library.tensor_spec import TensorSpec
from speedtrap.ops.matmul.launch import Needs, as_matmul, prepared_matmul
from speedtrap.ops.matmul.layouts import product_fields
from speedtrap.ops.matmul.op import OP
from speedtrap.toolchains.mojo import (
    DTYPE_NAMES,
    HOPPER_TARGET,
    MojoKernel,
    MojoLibrary,
    with_imports,
)
from speedtrap.toolchains.native import DTYPE_CODES

FOLDERS = (Path(__file__).parent,)
"""Where a file finds `matmul_args`."""

_ANY_STRIDES = Needs()


@cache
def _target(device: int) -> str:
    major, minor = torch.cuda.get_device_capability(device)
    return f"sm_{major}{minor}{'a' * (major >= 9)}"


def _pack(a: Tensor, b: Tensor, c: Tensor) -> bytes:
    """`MatmulArgs`, which a Mojo GPU kernel takes by value."""
    fields = {**product_fields(a, b, c), "dtype": DTYPE_CODES[dtype_name(c.dtype)]}
    for name, x in zip("abc", (a, b, c), strict=True):
        fields[name]["data"] = x.data_ptr()
    return OP.args.pack(**fields)


class MojoProgram(Program):
    """For the GPU, the file defines `matmul(args)`, run by THREADS threads for each TILE_M x TILE_N
    tile of c. For the CPU, it exports `speedtrap_run`. It is compiled once for each dtype:
    ahead of time for `dtypes`, and for any other when first called.
    """

    def __init__(
        self,
        source: Path,
        device: str = "cuda",
        needs: Needs = _ANY_STRIDES,
        dtypes: Sequence[str] = FLOATS,
    ) -> None:
        self._source, self._device, self._needs = source, device, needs
        self._dtypes = dtypes
        self._library = cache(self._new_library)
        self._kernel = cache(self._new_kernel)

    def _new_library(self, dtype: str) -> MojoLibrary:
        return MojoLibrary(self._source, {"DTYPE": DTYPE_NAMES[dtype]}, FOLDERS)

    def _new_kernel(self, dtype: str, target: str) -> MojoKernel:
        constants, defines = ("THREADS", "TILE_M", "TILE_N"), {"DTYPE": DTYPE_NAMES[dtype]}
        return MojoKernel(self._source, "matmul", constants, defines, FOLDERS, target)

    def _on_cpu(self, steps: Steps, a: TensorSpec, b: TensorSpec, c: TensorSpec) -> None:
        OP.run(self._library(dtype_name(c.dtype)), steps, a, b, c)

    def _launch(self, a: Tensor, b: Tensor, c: Tensor) -> None:
        (m, n), device = c.shape, c.get_device()
        kernel = self._kernel(dtype_name(c.dtype), _target(device))
        if min(kernel.constants.values()) < 1:
            raise UsageError(f"{self._source.name}: each of {kernel.constants} must be positive")
        blocks = -(-m // kernel.constants["TILE_M"]) * -(-n // kernel.constants["TILE_N"])
        kernel.launch(device, blocks, [ctypes.create_string_buffer(_pack(a, b, c))], stream_of(c))

    def load(self) -> Callable[..., Tensor]:
        if self._device == "cuda":
            return as_matmul(self._launch, self._needs)
        return prepared_matmul(self._on_cpu, self._needs)

    def sources(self) -> list[Path]:
        return with_imports(self._source, FOLDERS)

    def units(self) -> Sequence[MojoLibrary]:
        if self._device == "cuda":
            return [self._kernel(dtype, HOPPER_TARGET) for dtype in self._dtypes]
        return [self._library(dtype) for dtype in self._dtypes]

    def missing(self) -> str | None:
        reasons = [unit.missing() for unit in self.units()]
        return reasons[0] if all(reasons) else None
