"""Finds out whether another process is using the GPU.

Processes share a GPU in time slices. One thread that watches the clock for longer than a slice
sees it jump if another process has work to run. Unlike NVML's list of processes, this works in a
container, and ignores a process that only holds memory.
"""

import ctypes
from pathlib import Path

import torch

from speedtrap.toolchains.driver import Function

PROBE_SECONDS = 3e-3
"""A time slice is about 2 ms."""


class ContentionProbe:
    def __init__(self) -> None:
        self._kernel = Function(Path(__file__).with_suffix(".ptx").read_bytes(), "gaps")
        self._result = torch.zeros(2, dtype=torch.int64, device="cuda")

    def share(self) -> float:
        """The part of the next few milliseconds for which other processes have the GPU."""
        arguments = [*map(ctypes.c_uint64, (self._result.data_ptr(), int(PROBE_SECONDS * 1e9)))]
        self._kernel.launch(
            (1, 1, 1), (1, 1, 1), arguments, torch.cuda.current_stream().cuda_stream
        )
        lost, elapsed = self._result.tolist()
        return float(lost / elapsed)
