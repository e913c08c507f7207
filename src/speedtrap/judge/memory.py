"""Memory in which mistakes show: poisoned, and with a guard band on either side."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

POISON = 0xFF
"""A byte that makes a NaN of every float format."""
_BAND = 1 << 16
_ALLOCATORS = (
    (torch, "empty"),
    (torch, "empty_like"),
    (torch, "empty_strided"),
    (Tensor, "new_empty"),
)


class Guarded:
    """A poisoned tensor laid out as `like` is, between two guard bands."""

    def __init__(self, like: Tensor) -> None:
        size = like.untyped_storage().nbytes()
        buffer = torch.full(
            (2 * _BAND + size + -size % 16,), POISON, dtype=torch.uint8, device=like.device
        )
        self.bytes = buffer[_BAND : _BAND + size]
        self._bands = buffer.as_strided((2, _BAND), (_BAND + size, 1))
        offset = _BAND // like.element_size() + int(like.storage_offset())
        storage = buffer.untyped_storage()
        self.tensor = like.new_zeros(0).set_(storage, offset, like.shape, like.stride())

    def is_intact(self) -> Tensor:
        """Whether the bands hold nothing but poison. The answer is left on the device."""
        return self._bands.min() == POISON


@contextmanager
def guarded_allocations(device: str) -> Iterator[list[Guarded]]:
    """Makes `torch.empty` and its kin hand out guarded memory, which the list collects."""
    made: list[Guarded] = []

    def guarding(allocate: Callable[..., Any]) -> Callable[..., Any]:
        def allocator(*args: Any, **kwargs: Any) -> Any:
            x = allocate(*args, **kwargs)
            if torch.compiler.is_compiling() or type(x) is not Tensor or x.device.type != device:
                return x
            if not x.numel() or x.requires_grad or kwargs.keys() & {"out", "pin_memory", "layout"}:
                return x
            made.append(Guarded(x))
            return made[-1].tensor

        return allocator

    originals = [getattr(owner, name) for owner, name in _ALLOCATORS]
    for (owner, name), original in zip(_ALLOCATORS, originals, strict=True):
        setattr(owner, name, guarding(original))
    try:
        yield made
    finally:
        for (owner, name), original in zip(_ALLOCATORS, originals, strict=True):
            setattr(owner, name, original)


def poison_free_memory(sizes: list[int], device: str) -> None:
    """Poisons the blocks that the allocator would hand out next for requests of these sizes."""
    blocks = [torch.full((size,), POISON, dtype=torch.uint8, device=device) for size in sizes]
    del blocks
