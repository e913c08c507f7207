"""Holds a stream until all the work to be timed is queued, so that no host delay is timed."""

import ctypes
from pathlib import Path

import torch

from speedtrap.toolchains.driver import Function

_TIMEOUT_NS = 500_000_000


class BlockingKernel:
    """Spins on a flag in pinned memory. It times out, so that a caller that synchronises cannot
    deadlock."""

    def __init__(self) -> None:
        self._kernel = Function(Path(__file__).with_suffix(".ptx").read_bytes(), "block")
        self._pinned = torch.zeros(2, dtype=torch.int32, device="cpu").pin_memory()
        self._flags = (ctypes.c_int32 * 2).from_address(self._pinned.data_ptr())

    def block(self, stream: int) -> None:
        self._flags[:] = [0, 0]
        arguments = [ctypes.c_uint64(self._pinned.data_ptr()), ctypes.c_uint64(_TIMEOUT_NS)]
        self._kernel.launch((1, 1, 1), (1, 1, 1), arguments, stream)

    def unblock(self) -> None:
        self._flags[0] = 1

    @property
    def timed_out(self) -> bool:
        return bool(self._flags[1])
