"""The fewest axes along which a kernel can walk two broadcast operands."""

from typing import NamedTuple

from speedtrap.library.steps import Steps
from speedtrap.library.tensor_spec import TensorSpec


class Axis(NamedTuple):
    size: int
    a_stride: int
    b_stride: int


Axes = tuple[Axis, ...]
"""The innermost first. Empty if both operands are contiguous and of the result's size."""


def merged_axes(a: TensorSpec, b: TensorSpec) -> Axes:
    """Drops axes of size 1, and joins neighbours that both operands cross at an even pace. The
    operands have the same shape."""
    axes: list[Axis] = []
    for axis in map(Axis, a.shape[::-1], a.strides[::-1], b.strides[::-1]):
        if axis.size == 1:
            continue
        if axes and axis[1:] == tuple(axes[-1].size * stride for stride in axes[-1][1:]):
            axes[-1] = axes[-1]._replace(size=axes[-1].size * axis.size)
        else:
            axes.append(axis)
    return () if len(axes) == 1 and axes[0][1:] == (1, 1) else tuple(axes)


def within_axes(
    most: int, steps: Steps, a: TensorSpec, b: TensorSpec, out: TensorSpec
) -> tuple[TensorSpec, TensorSpec, Axes]:
    """The operands and their axes. Those that would have more than `most` are copied."""
    axes = merged_axes(a.expand(out.shape), b.expand(out.shape))
    if len(axes) <= most:
        return a, b, axes
    return steps.contiguous(a.expand(out.shape)), steps.contiguous(b.expand(out.shape)), ()
