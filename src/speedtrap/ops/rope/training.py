"""The backward pass of rope."""

from torch import Tensor

from speedtrap.library.backward_step import BackwardStep
from speedtrap.library.shapes import ShapeRule
from speedtrap.ops.rope.rotation import HEADER, Rotation


def rope_backward(
    q: Tensor, k: Tensor, cos: Tensor, sin: Tensor, *, kernel: str | None = None
) -> tuple[Tensor, Tensor]:
    """q and k are the gradients of the rotated ones."""
    return BACKWARD.call(kernel, q, k, cos, sin)


class RopeBackward(Rotation, BackwardStep[tuple[Tensor, Tensor]]):
    transposed = True


BACKWARD = RopeBackward(rope_backward, ShapeRule.read(HEADER))
