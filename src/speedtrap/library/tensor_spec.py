"""A tensor as a kernel sees it while it prepares a launch: everything but its data."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch


def dense_strides(shape: Sequence[int]) -> tuple[int, ...]:
    return tuple(math.prod(max(it, 1) for it in shape[axis + 1 :]) for axis in range(len(shape)))


def order_like(x: torch.Tensor | None, rank: int) -> tuple[int, ...]:
    """Its dimensions from the outermost in memory to the innermost, which is always the last."""
    order = [*range(rank)]
    if x is not None and not x.is_contiguous():
        order[:-1] = sorted(order[:-1], key=lambda axis: -x.stride()[axis])
    return tuple(order)


class ResultSpec(NamedTuple):
    shape: tuple[int, ...]
    dtype: torch.dtype
    order: tuple[int, ...]
    """As `torch.empty_permuted` takes it."""

    def empty(self, device: torch.device) -> torch.Tensor:
        return torch.empty_permuted(self.shape, self.order, dtype=self.dtype, device=device)


@dataclass(frozen=True)
class TensorSpec:
    """A view of an argument or of a buffer. Methods that `torch.Tensor` has mean the same here."""

    base: int
    """Which argument or buffer it is a view of."""
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: torch.dtype
    offset: int = 0
    """In elements, from the first element of the base."""
    misalignment: int = 0
    """The base's address, modulo the alignment that the kernel tells apart."""

    def dim(self) -> int:
        return len(self.shape)

    def numel(self) -> int:
        return math.prod(self.shape)

    def stride(self) -> tuple[int, ...]:
        return self.strides

    def element_size(self) -> int:
        return self.dtype.itemsize

    def data_ptr(self) -> int:
        """Not the address, but a number that is aligned as the address will be."""
        return self.misalignment + self.offset * self.dtype.itemsize

    def is_contiguous(self) -> bool:
        axes = zip(self.shape, self.strides, dense_strides(self.shape), strict=True)
        return not self.numel() or all(size == 1 or it == dense for size, it, dense in axes)

    @property
    def mT(self) -> "TensorSpec":
        shape, strides = ((*it[:-2], it[-1], it[-2]) for it in (self.shape, self.strides))
        return replace(self, shape=shape, strides=strides)

    def permute(self, *axes: int) -> "TensorSpec":
        shape, strides = (tuple(it[axis] for axis in axes) for it in (self.shape, self.strides))
        return replace(self, shape=shape, strides=strides)

    def narrow(self, axis: int, start: int, length: int) -> "TensorSpec":
        """As with a slice, the part may end early."""
        shape = [*self.shape]
        shape[axis] = min(length, shape[axis] - start)
        return replace(self, shape=tuple(shape), offset=self.offset + start * self.strides[axis])

    def __getitem__(self, index: int) -> "TensorSpec":
        offset = self.offset + index * self.strides[0]
        return replace(self, shape=self.shape[1:], strides=self.strides[1:], offset=offset)

    def expand(self, shape: Sequence[int]) -> "TensorSpec":
        added = len(shape) - self.dim()
        axes = zip(self.shape, self.strides, shape[added:], strict=True)
        kept = (stride if size == wanted else 0 for size, stride, wanted in axes)
        return replace(self, shape=tuple(shape), strides=(*[0] * added, *kept))

    def flattened(self, kept: int) -> "TensorSpec | None":
        """All but the last `kept` dimensions as one; None if no single stride walks them."""
        if (split := self.dim() - kept) == 1:
            return self
        shape, strides = self.shape[split:], self.strides[split:]
        count, step = 1, max(shape[0], 1) * strides[0] if kept else 1
        for size, stride in zip(self.shape[:split][::-1], self.strides[:split][::-1], strict=True):
            if size != 1 and count == 1:
                step = stride
            elif size != 1 and stride != count * step and self.numel():
                return None
            count *= size
        return replace(self, shape=(count, *shape), strides=(step, *strides))
