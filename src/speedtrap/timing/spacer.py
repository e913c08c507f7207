"""Work that runs before each timed call, so that the call overlaps with nothing.

With programmatic dependent launch, a kernel starts while the kernel before it is ending, be that
its own last call or another. That hides over a microsecond of its launch. So a tiny kernel is not
enough to keep calls apart: a memset follows it, and no launch overlaps a memset.
"""

import ctypes
from pathlib import Path

import torch

from speedtrap.toolchains.driver import Function, call


class Spacer:
    def __init__(self) -> None:
        self._kernel = Function(Path(__file__).with_suffix(".ptx").read_bytes(), "spacer")
        self._cell = torch.zeros(1, dtype=torch.int32, device="cuda")
        self._arguments = [ctypes.c_uint64(self._cell.data_ptr())]

    def launch(self, stream: int) -> None:
        self._kernel.launch((1, 1, 1), (1, 1, 1), self._arguments, stream)
        call("cuMemsetD32Async", self._cell.data_ptr(), 0, 1, stream)
