"""A tiny kernel that runs before each timed call, as some other kernel would in a model.

With programmatic dependent launch, a kernel lets the next one start while it is still running.
Called back to back, it overlaps with itself and gains about a microsecond a call, which it would
not gain between PyTorch's kernels. The spacer is an ordinary launch, so it waits for the call
before it to end, and the call after it cannot start sooner than after any other ordinary kernel.
"""

import ctypes
from pathlib import Path

import torch

from speedtrap.toolchains.driver import Function


class Spacer:
    def __init__(self) -> None:
        self._kernel = Function(Path(__file__).with_suffix(".ptx").read_bytes(), "spacer")
        self._cell = torch.zeros(1, dtype=torch.int32, device="cuda")
        self._arguments = [ctypes.c_uint64(self._cell.data_ptr())]

    def launch(self, stream: int) -> None:
        self._kernel.launch((1, 1, 1), (1, 1, 1), self._arguments, stream)
