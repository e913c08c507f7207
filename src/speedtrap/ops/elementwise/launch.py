"""What every kernel on two broadcast operands shares: validation, and the fewest axes to walk."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import zip_longest
from typing import NamedTuple

import torch
from torch import Tensor

from speedtrap.core.errors import UsageError
from speedtrap.ops.arguments import check_alike


class Axis(NamedTuple):
    size: int
    a_stride: int
    b_stride: int


Axes = tuple[Axis, ...]
"""The innermost first. Empty if both operands are contiguous and of the result's size."""

Run = Callable[[Tensor, Tensor, Tensor, Axes], None]
"""`run(a, b, out, axes)`: out is contiguous and not empty."""


def result_shape(a: Tensor, b: Tensor) -> tuple[int, ...]:
    """The broadcast shape, or an error that names the argument at fault."""
    check_alike(a=a, b=b)
    sizes = []
    for of_a, of_b in zip_longest(reversed(a.shape), reversed(b.shape), fillvalue=1):
        if of_a != 1 and of_b != 1 and of_a != of_b:
            raise UsageError(
                f"b has shape {[*b.shape]}, which does not broadcast with that of a, {[*a.shape]}"
            )
        sizes.append(of_b if of_a == 1 else of_a)
    return tuple(reversed(sizes))


@lru_cache(maxsize=1024)
def merged_axes(
    a_shape: Sequence[int], a_steps: Sequence[int], b_shape: Sequence[int], b_steps: Sequence[int]
) -> Axes:
    """Drops axes of size 1, and joins neighbours that both operands cross at an even pace."""
    of_a = zip(reversed(a_shape), reversed(a_steps), strict=True)
    of_b = zip(reversed(b_shape), reversed(b_steps), strict=True)
    axes: list[Axis] = []
    for (a_size, a_step), (b_size, b_step) in zip_longest(of_a, of_b, fillvalue=(1, 0)):
        axis = Axis(max(a_size, b_size), a_step * (a_size > 1), b_step * (b_size > 1))
        if axis.size == 1:
            continue
        if axes and axis[1:] == tuple(axes[-1].size * stride for stride in axes[-1][1:]):
            axes[-1] = axes[-1]._replace(size=axes[-1].size * axis.size)
        else:
            axes.append(axis)
    return () if len(axes) == 1 and axes[0][1:] == (1, 1) else tuple(axes)


def as_binary(run: Run, most_axes: int) -> Callable[[Tensor, Tensor], Tensor]:
    """The whole op from a kernel that walks at most `most_axes` axes, and at least one."""

    def fill(a: Tensor, b: Tensor, out: Tensor) -> None:
        axes = merged_axes(a.shape, a.stride(), b.shape, b.stride())
        if len(axes) <= most_axes:
            run(a, b, out, axes)
        else:
            for parts in zip(a.expand_as(out), b.expand_as(out), out, strict=True):
                fill(*parts)

    def binary(a: Tensor, b: Tensor) -> Tensor:
        shape = result_shape(a, b)
        if a.is_cuda and a.get_device() != torch.cuda.current_device():
            with torch.cuda.device(a.device):
                return binary(a, b)
        out = a.new_empty(shape)
        if out.numel():
            fill(a, b, out)
        return out

    return binary
