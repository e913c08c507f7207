"""Work that runs before each timed call, so that the call overlaps with nothing.

With programmatic dependent launch, a kernel starts while the kernel before it is ending, be that
its own last call or another. That hides over a microsecond of its launch. So a tiny kernel is not
enough to keep calls apart: a memset follows it, and no launch overlaps a memset.

On Hopper, every other kernel that a process launches takes up to a microsecond longer. A spacer
and a call are two launches, so all the calls of a turn would be slow ones, or none. One more tiny
kernel in the middle of the turn makes them half and half.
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

    def before(self, index: int, calls: int, stream: int) -> None:
        """Runs before the call with this index, from 0, in a turn of `calls`."""
        for _ in range(2 if 0 < index == calls // 2 else 1):
            self._kernel.launch((1, 1, 1), (1, 1, 1), self._arguments, stream)
        call("cuMemsetD32Async", self._cell.data_ptr(), 0, 1, stream)
