"""Shared memory through which a worker's outputs reach the judge, as bare bytes."""

import mmap
import os
import tempfile
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor


def new_mailbox() -> int:
    if hasattr(os, "memfd_create"):
        return os.memfd_create("speedtrap")
    with tempfile.TemporaryFile() as file:
        return os.dup(file.fileno())


class Mailbox:
    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._memory = torch.zeros(0, dtype=torch.uint8)

    def _slots(self, layouts: Sequence[Any], grow: bool) -> list[Tensor]:
        """A tensor in the mailbox for each (shape, dtype name)."""
        places, end = [], 0
        for shape, name in layouts:
            dtype = getattr(torch, name)
            size = torch.Size(shape).numel() * dtype.itemsize
            places.append((end, size, dtype, shape))
            end += size + -size % 64
        if end > self._memory.numel():
            if grow:
                os.ftruncate(self._descriptor, end)
            self._memory = torch.frombuffer(mmap.mmap(self._descriptor, end), dtype=torch.uint8)
        return [
            self._memory[at : at + size].view(dtype).view(shape)
            for at, size, dtype, shape in places
        ]

    def put(self, tensors: Sequence[Tensor]) -> list[Any]:
        """Returns what `take` needs, as plain data."""
        layouts = [([*x.shape], str(x.dtype).removeprefix("torch.")) for x in tensors]
        for slot, x in zip(self._slots(layouts, grow=True), tensors, strict=True):
            slot.copy_(x.detach())
        return layouts

    def take(self, layouts: Sequence[Any], device: str) -> list[Tensor]:
        return [slot.to(device, copy=True) for slot in self._slots(layouts, grow=False)]
